-- Which attempts took longest? One row for each, with the seconds of each of its stages and its trace ID.
--
-- As in latency.sql, an attempt counts once it has left the stage, and not where close-lost ended that stage.
--
-- stage: the stage to rank by, or 'total'. The period selects attempts by their start.
WITH
    arrayMap((entered, left_at) -> dateDiff('microsecond', entered, left_at), stage_starts, stage_ends) AS lengths_us,
    {stage:String} = 'total' OR stage_names[-1] = {stage:String} AS is_last,
    ranked AS (
        SELECT
            system, id, attempt,
            if({stage:String} = 'total', dateDiff('microsecond', start_time, end_time), arraySum(
                (us, stage) -> if(stage = {stage:String}, ifNull(us, 0), 0), lengths_us, stage_names
            )) AS length_us
        FROM _attempts_with_stages
        WHERE kind = {kind:String} AND start_time >= {since:DateTime64(6, 'UTC')} AND start_time < {until:DateTime64(6, 'UTC')}
            AND if({stage:String} = 'total', notEmpty(stage_names), has(stage_names, {stage:String}))
            AND NOT (is_last AND (end_time IS NULL OR has(flags, 'lost')))
            AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
            AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
            AND (empty({attr_keys:Array(String)})
                OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)})
        ORDER BY length_us DESC, system, id, attempt
        LIMIT {limit:UInt32}
    )
SELECT
    system, id, attempt, pool, name, outcome,
    if(has(flags, 'lost'), NULL, seconds) AS total,
    mapFromArrays(arrayDistinct(CAST(stage_names AS Array(String))) AS names, arrayMap(
        stage -> if(
            stage = stage_names[-1] AND total IS NULL, NULL,
            arraySum((us, other) -> if(other = stage, ifNull(us, 0), 0), lengths_us, stage_names) / 1e6
        ),
        names
    )) AS stages,
    trace_id
FROM _attempts_with_stages
WHERE kind = {kind:String} AND (id, system, attempt) IN (SELECT id, system, attempt FROM ranked)
ORDER BY if({stage:String} = 'total', total, stages[{stage:String}]) DESC, system, id, attempt
