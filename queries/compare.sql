-- Did a change help? This gives the samples: for each stage and side, the attempts that have left the stage.
--
-- The report then resamples blocks of time, for the confidence intervals. Stages count as in latency.sql.
--
-- by: empty, for the sides 'before' and 'after' the time split; else one column or
-- 'attrs.KEY', whose values are the sides.
-- values: the sides to keep, or empty for all. The period selects attempts by their start.
WITH
    {by:Array(String)}[1] AS key,
    arrayMap(
        (entered, left_at) -> ifNull(dateDiff('microsecond', entered, left_at), 0), stage_starts, stage_ends
    ) AS lengths_us,
    arraySum((us, other) -> if(stage = 'total' OR stage = other, us, 0), lengths_us, stage_names) / 1e6 AS length,
    stage = 'total' OR stage = stage_names[-1] AS is_last,
    NOT (is_last AND (end_time IS NULL OR has(flags, 'lost'))) AS counts,
    toUnixTimestamp64Micro(start_time) / 1e6 AS start_s
SELECT
    stage,
    toString(multiIf(
        key = '', if(start_time < {split:DateTime64(6, 'UTC')}, 'before', 'after'),
        key = 'system', system, key = 'pool', pool, key = 'name', name, key = 'group_id', group_id, key = 'host', host,
        key = 'slots', toString(slots), key = 'attempt', toString(attempt), key = 'outcome', outcome,
        attrs[substring(key, 7)]
    )) AS side,
    count() AS arrived, countIf(is_last AND end_time IS NULL) AS open, min(start_s) AS first_s, max(start_s) AS last_s,
    groupArrayIf(start_s, counts) AS starts_s, groupArrayIf(length, counts) AS lengths_s
FROM _attempts_with_stages
ARRAY JOIN arrayPushBack(arrayDistinct(CAST(stage_names AS Array(String))), 'total') AS stage
WHERE kind = {kind:String} AND notEmpty(stage_names)
    AND (empty({values:Array(String)}) OR has({values:Array(String)}, side))
    AND start_time >= {since:DateTime64(6, 'UTC')} AND start_time < {until:DateTime64(6, 'UTC')}
    AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
    AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
    AND (empty({attr_keys:Array(String)})
        OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)})
GROUP BY stage, side
ORDER BY stage, side
