-- Which jobs are waiting at an instant? One row for each, the longest wait first.
--
-- status is pending, blocked, or expired from the job's deadline on. age is the seconds in its present stage, up to that
-- deadline. waits_in has the pools of a job that waits for any of several.
SELECT
    system, id, attempt, pools[1] AS pool, name, group_id, slots,
    multiIf(expired, 'expired', stage = 'queued', 'pending', 'blocked') AS status, age, deadline, waits_in
FROM _attempts_at(
    kinds = ['job'],
    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}, now = {now:String}
)
WHERE stage IN ('blocked', 'queued')
ORDER BY status DESC, age DESC, system, id, attempt
