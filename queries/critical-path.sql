-- Which chain of jobs made a group end when it did? This gives the graph: one row for each attempt of the group.
--
-- The report walks it back from the job that ended last, each time to the dependency that ended last. Taking jobs out
-- would break the chain, so the filters other than system and group_id only say which jobs it may end at.
-- Times are in microseconds since 1970, and what is still open ends where _periods says: now, as a rule.
SELECT
    system, id, attempt, name, pool, needs, end_time IS NULL AS is_open,
    toUnixTimestamp64Micro(start_time) AS start_us,
    ifNull(toUnixTimestamp64Micro(end_time), greatest(toUnixTimestamp64Micro(stage_starts[-1]), to_us)) AS end_us,
    stage_names,
    arrayMap(toUnixTimestamp64Micro, stage_starts) AS stage_starts_us,
    start_time < {until:DateTime64(6, 'UTC')} AND ifNull(end_time >= {since:DateTime64(6, 'UTC')}, true)
        AND ({pool:String} = '' OR pool = {pool:String}) AND ({name:String} = '' OR name = {name:String})
        AND (empty({attr_keys:Array(String)})
            OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)}) AS may_end
FROM _attempts_with_stages
LEFT JOIN _periods(
    system = {system:String}, since = '1970-01-01', until = '2200-01-01', now = {now:DateTime64(6, 'UTC')}
) AS periods USING (system)
WHERE kind = 'job' AND id IN (SELECT id FROM _attempts WHERE kind = 'job' AND group_id = {group_id:String})
    AND group_id = {group_id:String} AND ({system:String} = '' OR system = {system:String})
ORDER BY system, id, attempt
