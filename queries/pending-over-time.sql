-- How many jobs were waiting, over time? One row for each pool and bucket: means over the bucket, and the peak.
--
-- Each wait adds one when it begins and takes it away when it ends, and a running sum gives the counts in between.
--
-- every_s: the length of a bucket. Buckets are counted from Monday 5 January 1970, UTC.
WITH
    {every_s:Int64} * 1000000 AS every_us,
    345600000000 AS monday_us,
    changes AS (
        WITH
            toUnixTimestamp64Micro(entered) AS entered_us,
            ifNull(toUnixTimestamp64Micro(left_at), 9000000000000000) AS left_us,
            least(greatest(ifNull(toUnixTimestamp64Micro(deadline), left_us), entered_us), left_us) AS expired_us
        SELECT system, pool, change.1 AS change_us, change.2 AS status, change.3 AS delta, NULL AS figure
        FROM _attempts_during(
            kind = 'job', system = {system:String}, pool = {pool:String},
            since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}
        )
        ARRAY JOIN stage_names AS stage, stage_starts AS entered, stage_ends AS left_at
        ARRAY JOIN [
            (entered_us, stage, 1), (expired_us, stage, -1), (expired_us, 'expired', 1), (left_us, 'expired', -1)
        ] AS change
        WHERE stage IN ('blocked', 'queued')
            AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
            AND (empty({attr_keys:Array(String)})
                OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)})
        UNION ALL
        SELECT system, pool, toUnixTimestamp64Micro(time), '', 0, argMaxIfOrNull(value, turn, note = 'reported_pending')
        FROM _pool_figures(system = {system:String}, pool = {pool:String})
        WHERE {name:String} = '' AND {group_id:String} = '' AND empty({attr_keys:Array(String)})
        GROUP BY system, pool, time
    ),
    -- What came before the period happens at its start, where every pool has a moment.
    moments AS (
        WITH arrayJoin([true, false]) AS real
        SELECT
            system, pool, to_us, if(real, greatest(change_us, from_us), from_us) AS time_us,
            sumIf(delta, real AND status = 'queued') AS more_pending,
            sumIf(delta, real AND status = 'blocked') AS more_blocked,
            sumIf(delta, real AND status = 'expired') AS more_expired,
            argMaxIf(figure, change_us, real) AS new_figure
        FROM changes
        JOIN _periods(
            system = {system:String}, since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')},
            now = {now:DateTime64(6, 'UTC')}
        ) AS periods USING (system)
        WHERE change_us < to_us
        GROUP BY system, pool, to_us, time_us
    ),
    spells AS (
        SELECT
            system, pool, time_us, leadInFrame(time_us, 1, to_us) OVER ahead AS next_us,
            sum(more_pending) OVER so_far AS now_pending, sum(more_blocked) OVER so_far AS now_blocked,
            sum(more_expired) OVER so_far AS now_expired, anyLast(new_figure) OVER so_far AS now_reported
        FROM moments
        WINDOW
            so_far AS (PARTITION BY system, pool ORDER BY time_us ROWS UNBOUNDED PRECEDING),
            ahead AS (PARTITION BY system, pool ORDER BY time_us ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING)
    ),
    toFloat64(least(next_us, bucket_us + every_us) - greatest(time_us, bucket_us)) AS weight
SELECT
    fromUnixTimestamp64Micro(bucket_us, 'UTC') AS time, system, pool,
    round(avgWeighted(now_pending, weight), 6) AS pending,
    max(now_pending) AS peak,
    round(avgWeighted(now_blocked, weight), 6) AS blocked,
    round(avgWeighted(now_expired, weight), 6) AS expired,
    round(avgWeighted(now_reported, weight), 6) AS reported
FROM spells
ARRAY JOIN range(time_us - (time_us - monday_us) % every_us, next_us, every_us) AS bucket_us
GROUP BY system, pool, bucket_us
ORDER BY system, pool, bucket_us
