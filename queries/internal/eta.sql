-- What a forecast learns from. Times that end in _us are microseconds since 1970.
-- To the views an empty pool means any, while in an answer it means the jobs that name none.

-- name: served
-- When the jobs began that came to the pool on some days and had been served by an instant, the newest first. Any
-- version of a row shows that, which needs no FINAL.
SELECT toUnixTimestamp64Micro(min(start_time)) AS began_us
FROM _attempts_by_day
WHERE kind = 'job' AND day BETWEEN {first_day:Date} AND {last_day:Date} AND system = {system:String} AND pool = {pool:String}
    AND arrayExists(
        (stage, next, left_at) -> stage = 'queued' AND next IN ('provisioning', 'starting', 'running')
            AND left_at < least({until:DateTime64(6, 'UTC')}, ifNull(deadline, left_at + 1)),
        stage_names, arrayShiftLeft(stage_names, 1), arrayShiftLeft(stage_starts, 1)
    )
GROUP BY id, attempt
ORDER BY began_us DESC
LIMIT {most:UInt32};

-- name: spans
-- Each unbroken time for which a job waited in the pool, or held slots of it. A wait ends at the job's deadline.
-- Jobs of one instant come in the order of their ids, with 9 before 10.
WITH
    9000000000000000 AS never_us,
    ifNull(toUnixTimestamp64Micro(deadline), never_us) AS deadline_us,
    ifNull(toUnixTimestamp64Micro(left_at), never_us) AS left_us
SELECT
    id, attempt, phase = 'waits' AS waits, toUnixTimestamp64Micro(entered) AS start_us,
    if(waits, greatest(least(left_us, deadline_us), start_us), left_us) AS end_us,
    next_phase = 'holds' AND left_us <= deadline_us AS served,
    slots, name, attrs['user'] AS user, attrs['time_limit_s'] AS time_limit,
    arrayStringConcat(arrayMap(key -> attrs[key], {class_keys:Array(String)}), '\n') AS job_class,
    if(waits_in = '', pool, arrayMin(splitByChar(',', toString(waits_in)))) = {pool:String}
        AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
        AND arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)} AS chosen
FROM (
    SELECT
        id, attempt, pool, waits_in, name, group_id, slots, attrs, deadline, end_time,
        arrayMap(
            (stage, before_killing) -> multiIf(
                stage = 'queued', 'waits', stage = 'suspended' OR before_killing IN ('blocked', 'queued'), 'neither', 'holds'
            ),
            stage_names, arrayFill(other -> other != 'killing', stage_names)
        ) AS all_phases,
        arrayFilter((this, before) -> this != before, all_phases, arrayShiftRight(all_phases, 1)) AS phases,
        arrayFilter((start, this, before) -> this != before, stage_starts, all_phases, arrayShiftRight(all_phases, 1)) AS starts
    FROM _selected(
        kinds = ['job'], system = {system:String}, pool = {pool:String}, waiting = true, name = '', group_id = '',
        attr_keys = [], attr_values = [], since = {since:String}, until = {until:String}, at = {at:String}
    )
    WHERE has(pools, {pool:String})
)
ARRAY JOIN
    phases AS phase, arrayShiftLeft(phases, 1) AS next_phase, starts AS entered,
    arrayPopFront(arrayPushBack(starts, end_time)) AS left_at
WHERE (phase = 'waits' OR (phase = 'holds' AND pool = {pool:String})) AND entered < {until:String}
ORDER BY start_us, length(id), id, attempt;

-- name: slots
-- The pool's slots from each time on. -1 is unknown.
SELECT time_us, toInt64(busy) AS busy_slots, toInt64(ifNull(free, -1)) AS free_slots, toInt64(ifNull(booting, 0)) AS booting_slots,
    toInt64(least(ifNull(max_slots, -1), 1e15)) AS cap
FROM _pool_spells(
    system = {system:String}, pool = {pool:String}, since = {since:String}, until = {until:String},
    at = {at:String}, now = {now:String}
)
WHERE pool = {pool:String}
ORDER BY time_us;

-- name: pools
-- Those in which a job waited in the period.
SELECT DISTINCT system, arrayJoin(pools) AS in_pool
FROM _selected(
    kinds = ['job'], system = {system:String}, pool = {pool:String}, waiting = true, name = {name:String},
    group_id = {group_id:String}, attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)},
    since = {since:String}, until = {until:String}, at = {at:String}
)
WHERE has(stage_names, 'queued')
ORDER BY system, in_pool;
