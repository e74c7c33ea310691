-- name: needed
-- Every attempt of the jobs in the set $ids.
SELECT id, attempt, name, state, outcome, start_time, end_time, approximate FROM _attempts_as_of(at = {at:String})
WHERE kind = 'job' AND id IN $ids AND system = {system:String}
ORDER BY id, attempt;

-- name: blocked
-- What each job that is still blocked needs.
SELECT id, argMax(needs, attempt) AS needed FROM _selected(
    kinds = ['job'], system = {system:String}, pool = '', waiting = false, name = '', group_id = '',
    attr_keys = [], attr_values = [], since = {at:String}, until = {at:String}, at = {at:String}
)
WHERE state = 'blocked' AND notEmpty(needs)
GROUP BY id;

-- name: longest
-- Of the attempts that were queued in a period, those whose whole wait is longest. One that has no end is measured up
-- to the horizon, or to its deadline if that comes first.
WITH
    toDateTime64({horizon:String}, 6, 'UTC') AS horizon,
    arrayPushBack(
        arrayPopFront(stage_starts), ifNull(end_time, greatest(least(horizon, ifNull(deadline, horizon)), stage_starts[-1]))
    ) AS ends
SELECT
    id, attempt, name, group_id, state,
    arraySum(
        (stage, entered, left_at) -> if(stage = 'queued', dateDiff('microsecond', entered, left_at), 0),
        stage_names, stage_starts, arrayResize(ends, length(stage_names))
    ) / 1e6 AS waited
FROM _selected(
    kinds = ['job'], system = {system:String}, pool = {pool:String}, waiting = true, name = '', group_id = '',
    attr_keys = [], attr_values = [], since = {since:String}, until = {until:String}, at = {at:String}
)
WHERE has(pools, {pool:String}) AND arrayExists(
    (stage, entered, left_at) -> stage = 'queued' AND entered < {until:String} AND left_at > {since:String} AND left_at > entered,
    stage_names, stage_starts, arrayResize(ends, length(stage_names))
)
ORDER BY waited DESC, id, attempt
LIMIT 10;
