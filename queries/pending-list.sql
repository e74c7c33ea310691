-- Which jobs are waiting at an instant? One row for each, the longest wait first.
--
-- status is pending, blocked, or expired from the job's deadline on. age is the seconds in its present stage.
SELECT
    system, id, attempt, pool, name, group_id, slots,
    multiIf(deadline <= {at:DateTime64(6, 'UTC')}, 'expired', stage = 'queued', 'pending', 'blocked') AS status,
    age, deadline
FROM _attempts_at(kinds = ['job'], system = {system:String}, pool = {pool:String}, at = {at:DateTime64(6, 'UTC')})
WHERE stage IN ('blocked', 'queued')
    AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
    AND (empty({attr_keys:Array(String)})
        OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)})
ORDER BY status DESC, age DESC, system, id, attempt
