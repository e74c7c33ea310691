-- What has been in one stage for too long? One row for each attempt that was open at an instant, the oldest first.
--
-- age is the seconds since it came into the stage, whatever its steps since. A wait is measured up to its deadline.
--
-- kind: one kind, or empty for all. stage: the stages to look in; if empty, all but blocked, running and suspended.
SELECT system, kind, id, attempt, pools[1] AS pool, name, stage, step, age
FROM _attempts_at(
    kinds = if({kind:String} = '', ['job', 'worker', 'resource', 'loop'], [{kind:String}]),
    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}, now = {now:String}
)
WHERE age > {longer_than_s:Float64} AND (empty({host:Array(String)}) OR has({host:Array(String)}, host))
    AND if(empty({stage:Array(String)}), stage NOT IN ('blocked', 'running', 'suspended'), has({stage:Array(String)}, stage))
ORDER BY age DESC, system, kind, id, attempt
