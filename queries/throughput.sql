-- How many jobs come and go? One row for each bucket of time, counting attempts.
--
-- An attempt is queued, and started, when it first enters queued, and running. unknown counts the ends with no outcome.
--
-- every_s: the length of a bucket. Buckets are counted from Monday 5 January 1970, UTC.
WITH
    {every_s:Int64} * 1000000 AS every_us,
    345600000000 AS monday_us,
    moments AS (
        SELECT system, assumeNotNull(toUnixTimestamp64Micro(moment.1)) AS time_us, moment.2 AS what, outcome
        FROM _attempts_during(
            kind = 'job', system = {system:String}, pool = {pool:String},
            since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}
        )
        ARRAY JOIN [
            (arrayFirstOrNull((entered, stage) -> stage = 'queued', stage_starts, stage_names), 'queued'),
            (arrayFirstOrNull((entered, stage) -> stage = 'running', stage_starts, stage_names), 'started'),
            (end_time, 'ended')
        ] AS moment
        WHERE moment.1 >= {since:DateTime64(6, 'UTC')} AND moment.1 < {until:DateTime64(6, 'UTC')}
            AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
            AND (empty({attr_keys:Array(String)})
                OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)})
        UNION ALL
        -- A bucket in which nothing happened has its row too.
        SELECT system, arrayJoin(range(from_us - (from_us - monday_us) % every_us, to_us, every_us)), '', ''
        FROM _periods(
            system = {system:String}, since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')},
            now = {now:DateTime64(6, 'UTC')}
        )
    ),
    counts AS (
        SELECT system, time_us - (time_us - monday_us) % every_us AS bucket_us, what, outcome, count() AS attempts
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
    sumIf(attempts, what = 'ended' AND outcome = '') AS unknown
FROM counts
GROUP BY bucket_us
ORDER BY bucket_us
