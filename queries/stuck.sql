-- What has been in one stage for too long? One row for each attempt that was open at an instant, the oldest first.
--
-- age is the seconds since it came into the stage, whatever its steps since.
--
-- kind: one kind, or empty for all. stage: the stages to look in; if empty, all but blocked, running and suspended.
SELECT system, kind, id, attempt, pool, name, stage, step, age
FROM _attempts_at(
    kinds = if({kind:String} = '', ['job', 'worker', 'resource', 'loop'], [{kind:String}]),
    system = {system:String}, pool = {pool:String}, at = {at:DateTime64(6, 'UTC')}
)
WHERE age > {longer_than_s:Float64}
    AND if(empty({stage:Array(String)}), stage NOT IN ('blocked', 'running', 'suspended'), has({stage:Array(String)}, stage))
    AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
    AND (empty({attr_keys:Array(String)})
        OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)})
ORDER BY age DESC, system, kind, id, attempt
