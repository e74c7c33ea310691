-- How many jobs come and go? One row for each bucket of time, counting attempts.
--
-- An attempt is queued, and started, when it first enters queued, and running. unknown counts the ends with no outcome.
--
-- edges_us: the start of each bucket and the end of the last, in microseconds since 1970.
WITH
    {edges_us:Array(Int64)} AS edges_us,
    moments AS (
        SELECT system, assumeNotNull(toUnixTimestamp64Micro(moment.1)) AS time_us, moment.2 AS what, outcome,
            what = 'ended' AND sum_fates[-1] = 2 AS untimed
        FROM _keyed(
            kinds = ['job'], waiting = false, since = {since:String}, until = {until:String},
            system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
            attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String},
            keys = [], tz = 'UTC', hosts = {host:Array(String)}, outcomes = {outcome:Array(String)}
        )
        ARRAY JOIN [
            (arrayFirstOrNull((entered, stage) -> stage = 'queued', stage_starts, stage_names), 'queued'),
            (arrayFirstOrNull((entered, stage) -> stage = 'running', stage_starts, stage_names), 'started'),
            (end_time, 'ended')
        ] AS moment
        WHERE moment.1 >= {since:String} AND moment.1 < {until:String}
        UNION ALL
        -- A bucket in which nothing happened has its row too.
        SELECT system, edge_us, '', '', false
        FROM _periods(system = {system:String}, since = {since:String}, until = {until:String}, at = {at:String}, now = {now:String})
        ARRAY JOIN edges_us AS edge_us
        WHERE edge_us >= roundDown(from_us, edges_us) AND edge_us < to_us
    ),
    counts AS (
        SELECT system, roundDown(time_us, edges_us) AS bucket_us, what, outcome, untimed, count() AS attempts
        FROM moments
        GROUP BY ALL
        QUALIFY max(what) OVER (PARTITION BY system) != ''
    )
SELECT
    fromUnixTimestamp64Micro(bucket_us, 'UTC') AS time,
    sumIf(attempts, what = 'queued') AS queued,
    sumIf(attempts, what = 'started') AS started,
    sumIf(attempts, what = 'ended') AS ended,
    sumIf(attempts, what = 'ended' AND outcome = 'success') AS success,
    sumIf(attempts, what = 'ended' AND outcome = 'failure') AS failure,
    sumIf(attempts, what = 'ended' AND outcome = 'error') AS error,
    sumIf(attempts, what = 'ended' AND outcome = 'timeout') AS timeout,
    sumIf(attempts, what = 'ended' AND outcome = 'cancellation') AS cancellation,
    sumIf(attempts, what = 'ended' AND outcome = 'skip') AS skip,
    sumIf(attempts, what = 'ended' AND outcome = '') AS unknown,
    sumIf(attempts, untimed) AS _end_unknown, groupUniqArray(system) AS _systems
FROM counts
GROUP BY bucket_us
ORDER BY bucket_us
