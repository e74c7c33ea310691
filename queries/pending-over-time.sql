-- How many jobs were waiting, over time? One row for each pool and bucket: means over the bucket, and the peak.
--
-- A wait adds to a count when it begins and takes away when it ends, and running sums give the counts in between.
--
-- edges_us: the start of each bucket and the end of the last, in microseconds since 1970.
WITH
    9000000000000000 AS never_us,
    waits AS (
        SELECT
            system, in_pool, stage, waits_in != '' AS elsewhere_too,
            toUnixTimestamp64Micro(entered) AS start_us, ifNull(toUnixTimestamp64Micro(left_at), never_us) AS end_us,
            least(greatest(ifNull(toUnixTimestamp64Micro(deadline), never_us), start_us), end_us) AS expired_us
        FROM _selected(
            kinds = ['job'], waiting = true, since = {since:String}, until = {until:String},
            system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
            attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}
        )
        ARRAY JOIN stage_names AS stage, stage_starts AS entered, stage_ends AS left_at
        ARRAY JOIN pools AS in_pool
        WHERE stage IN ('blocked', 'queued')
    ),
    changes AS (
        SELECT system, in_pool AS pool, change.1 AS change_us, change.2 AS what, change.3 AS delta, NULL AS figure
        FROM waits
        ARRAY JOIN arrayConcat(
            [(start_us, stage, 1), (expired_us, stage, -1)],
            if(expired_us < end_us, [(expired_us, 'expired', 1), (end_us, 'expired', -1)], []),
            if(elsewhere_too AND stage = 'queued', [(start_us, 'shared', 1), (expired_us, 'shared', -1)], [])
        ) AS change
        UNION ALL
        SELECT system, pool, time_us, '', 0, argMaxIfOrNull(value, turn, note = 'reported_pending')
        FROM _standing_notes(
            notes = ['max_slots', 'reported_pending'], system = {system:String}, pool = {pool:String},
            since = {since:String}, until = {until:String}
        )
        WHERE {name:String} = '' AND {group_id:String} = '' AND empty({attr_keys:Array(String)})
        GROUP BY system, pool, time_us
    ),
    -- What came before the period happens at its start, where every pool has a moment.
    moments AS (
        SELECT
            system, pool, to_us, if(real, greatest(change_us, from_us), from_us) AS time_us,
            sumIf(delta, real AND what = 'queued') AS pending, sumIf(delta, real AND what = 'blocked') AS blocked,
            sumIf(delta, real AND what = 'expired') AS expired, sumIf(delta, real AND what = 'shared') AS shared,
            argMaxIf(figure, change_us, real) AS reported
        FROM changes
        JOIN _periods(
            system = {system:String}, since = {since:String}, until = {until:String}, at = {at:String}, now = {now:String}
        ) AS periods USING (system)
        ARRAY JOIN [true, false] AS real
        WHERE change_us < to_us
        GROUP BY system, pool, to_us, time_us
    ),
    spells AS (
        SELECT
            system, pool, time_us, leadInFrame(time_us, 1, to_us) OVER ahead AS next_us, anyLast(reported) OVER so_far AS reported,
            sum(pending) OVER so_far AS pending, sum(blocked) OVER so_far AS blocked, sum(expired) OVER so_far AS expired,
            sum(shared) OVER so_far AS shared
        FROM moments
        WINDOW
            so_far AS (PARTITION BY system, pool ORDER BY time_us ROWS UNBOUNDED PRECEDING),
            ahead AS (PARTITION BY system, pool ORDER BY time_us ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING)
    ),
    {edges_us:Array(Int64)} AS edges_us,
    (us -> transform(roundDown(us, edges_us), edges_us, arrayEnumerate(edges_us), 0)) AS bucket_at,
    toFloat64(least(next_us, edges_us[bucket + 1]) - greatest(spells.time_us, edges_us[bucket])) AS weight
SELECT
    fromUnixTimestamp64Micro(edges_us[bucket], 'UTC') AS time, system, pool,
    round(avgWeighted(spells.pending, weight), 6) AS pending,
    max(spells.pending) AS peak,
    round(avgWeighted(spells.blocked, weight), 6) AS blocked,
    round(avgWeighted(spells.expired, weight), 6) AS expired,
    round(avgWeighted(spells.reported, weight), 6) AS reported,
    round(avgWeighted(spells.shared, weight), 6) AS shared
FROM spells
ARRAY JOIN range(bucket_at(time_us), bucket_at(next_us - 1) + 1) AS bucket
GROUP BY system, pool, bucket
ORDER BY system, pool, bucket
