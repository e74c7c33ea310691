-- name: working_pools
-- The pools in which a job held slots at any time from since on. One that is killed while it waits holds none.
SELECT DISTINCT pool FROM _selected(
    kinds = ['job'], system = {system:String}, pool = '', waiting = false, name = '', group_id = '',
    attr_keys = [], attr_values = [], since = {since:String}, until = {at:String}, at = {at:String}
)
WHERE started AND arrayExists(
    (stage, left_at) -> stage NOT IN ('blocked', 'queued', 'suspended') AND ifNull(left_at >= {since:String}, true),
    stage_names, stage_ends
);

-- name: any_resource
-- Most systems report none, and then it spares a query that takes twenty times as long to plan.
SELECT count() FROM (SELECT 1 FROM _attempts_by_day WHERE kind = 'resource' GROUP BY kind);

-- name: promise_kept
-- Of each pool's jobs that met or missed a promise from each of some times on, how many did which.
WITH arrayMap(us -> toUnixTimestamp64Micro(time) >= us, {starts_us:Array(Int64)}) AS is_within
SELECT system, pool, sumForEachIf(is_within, NOT is_start) AS missed, sumForEach(is_within) AS jobs
FROM _wait_marks(
    since = {since:String}, at = {at:String}, now = {now:String}, system = {system:String}, pool = {pool:String},
    bounds_s = [{within_s:Float64}]
)
WHERE seconds <= {within_s:Float64}
GROUP BY system, pool
HAVING notEmpty(missed)
ORDER BY pool;
