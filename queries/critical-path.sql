-- Which chain of jobs made a group end when it did? This gives the graph: one row for each attempt of the group.
--
-- The report walks it back from the job that ended last, each time to the dependency that ended last. Taking jobs out
-- would break the chain, so the filters other than system and group_id only say which jobs it may end at.
-- Times are in microseconds since 1970, and what is still open ends at now.
SELECT
    system, id, attempt, name, pool, needs, end_time IS NULL AS is_open,
    toUnixTimestamp64Micro(start_time) AS start_us,
    toUnixTimestamp64Micro(ifNull(end_time, greatest(stage_starts[-1], {now:DateTime64(6, 'UTC')}))) AS end_us,
    stage_names,
    arrayMap(toUnixTimestamp64Micro, stage_starts) AS stage_starts_us,
    start_time < {until:DateTime64(6, 'UTC')} AND ifNull(end_time >= {since:DateTime64(6, 'UTC')}, true)
        AND ({pool:String} = '' OR pool = {pool:String}) AND ({name:String} = '' OR name = {name:String})
        AND (empty({attr_keys:Array(String)})
            OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)}) AS may_end
FROM _attempts_with_stages
WHERE kind = 'job' AND id IN (SELECT id FROM _attempts WHERE kind = 'job' AND group_id = {group_id:String})
    AND group_id = {group_id:String} AND ({system:String} = '' OR system = {system:String})
ORDER BY system, id, attempt
