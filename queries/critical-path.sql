-- Which chain of jobs made a group end when it did? This gives the graph: one row for each attempt of the group.
--
-- The report walks it back from the job that ended last, each time to the dependency that ended last. Taking jobs out
-- would break the chain, so the filters other than system and group_id only say which jobs it may end at.
-- Times are in microseconds since 1970. end_us is NULL while an attempt is open, and ready_us is when it was first not blocked.
SELECT
    system, id, attempt, name, pool, needs, started,
    toUnixTimestamp64Micro(start_time) AS start_us, toUnixTimestamp64Micro(end_time) AS end_us,
    toUnixTimestamp64Micro(deadline) AS deadline_us, sum_fates[-1] = 2 AS end_unknown,
    stage_names, arrayMap(time -> toUnixTimestamp64Micro(time), stage_starts) AS stage_starts_us,
    greatest(start_us, stage_starts_us[arrayFirstIndex(stage -> stage != 'blocked', stage_names)]) AS ready_us,
    start_time < {until:String} AND ifNull(end_time >= {since:String}, true)
        AND ({pool:String} = '' OR pool = {pool:String}) AND ({name:String} = '' OR name = {name:String})
        AND arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)} AS may_end
FROM _selected(
    kinds = ['job'], waiting = false, system = {system:String}, group_id = {group_id:String}, pool = '', name = '',
    attr_keys = [], attr_values = [], since = '1970-01-01', until = '2200-01-01', at = {at:String}
)
WHERE group_id = {group_id:String}
ORDER BY system, id, attempt
