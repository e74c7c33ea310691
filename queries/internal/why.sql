-- What happened in pools from since to until. Times that end in _us are microseconds since 1970.
-- To the views an empty pool means any, while in an answer it means the jobs and workers that name none.

-- name: asked
-- The pools and their periods, from the set $periods. Those of one pool do not touch, and place is its number.
SELECT one.1 AS place, one.2 AS asked_pool, one.3 AS from_us, one.4 AS to_us
FROM (SELECT JSONExtract(*, 'Tuple(UInt32, String, Int64, Int64)') AS one FROM $periods);

-- name: spells
-- known says that the pool has had a worker or a max_slots.
SELECT place, time_us, wanted, known, covered, shares_hosts, busy, free_slots, booting_slots, stopping_slots, cap
FROM (
    SELECT
        pool, time_us, next_us, wanted, free IS NOT NULL AS known, covered, shares_hosts, busy, ifNull(free, 0) AS free_slots,
        ifNull(booting, 0) AS booting_slots, ifNull(stopping, 0) AS stopping_slots, ifNull(max_slots, 0) AS cap
    FROM _pool_spells(
        system = {system:String}, pool = {pool:String}, since = {since:String}, until = {until:String},
        at = {at:String}, now = {now:String}
    )
) AS spells
ASOF JOIN ($asked) AS asked ON pool = asked_pool AND next_us > from_us
WHERE time_us < to_us
ORDER BY place, time_us;

-- name: waits_and_starts
-- Each stage queued, and each with which a job got its host after a wait. An open wait ends at the job's deadline.
SELECT place, queued, start_us, deadline_us, end_us, slots, began_us, started_group, attempt_key
FROM (
    WITH toUnixTimestamp64Micro(toDateTime64({until:String}, 6, 'UTC')) AS until_us
    SELECT
        in_pool, stage = 'queued' AS queued,
        toUnixTimestamp64Micro(entered) AS start_us,
        ifNull(toUnixTimestamp64Micro(deadline), until_us) AS deadline_us,
        if(queued, ifNull(toUnixTimestamp64Micro(left_at), greatest(least(deadline_us, until_us), start_us)), start_us) AS end_us,
        slots,
        toUnixTimestamp64Micro(start_time) AS began_us,
        if(queued, '', group_id) AS started_group,
        cityHash64(id, attempt) % 9007199254740881 AS attempt_key
    FROM _selected(
        kinds = ['job'], system = {system:String}, pool = {pool:String}, waiting = true, name = '', group_id = '',
        attr_keys = [], attr_values = [], since = {since:String}, until = {until:String}, at = {at:String}
    )
    ARRAY JOIN
        stage_names AS stage, stage_starts AS entered, stage_ends AS left_at,
        arrayPopBack(arrayPushFront(stage_names, '')) AS stage_before
    ARRAY JOIN pools AS in_pool
    WHERE queued OR (in_pool = pool AND stage IN ('provisioning', 'starting', 'running') AND stage_before IN ('', 'blocked', 'queued'))
) AS stages
ASOF JOIN ($asked) AS asked ON in_pool = asked_pool AND end_us >= from_us
WHERE start_us <= to_us
ORDER BY place;

-- name: jobs_by_day
-- A rough count, since an attempt may have several versions.
SELECT toDateTime(day, 'UTC') AS midnight, count() AS jobs FROM _attempts_by_day
WHERE kind = 'job' AND day BETWEEN toDate({since:DateTime64(6, 'UTC')}) AND toDate({until:DateTime64(6, 'UTC')})
    AND system = {system:String}
GROUP BY day
ORDER BY day;

-- name: longest
-- Of the attempts that were queued in the period, those whose whole wait is longest. One that has no end is measured up
-- to the horizon, or to its deadline if that comes first.
WITH
    toDateTime64({since:String}, 6, 'UTC') AS since, toDateTime64({until:String}, 6, 'UTC') AS until,
    toDateTime64({horizon:String}, 6, 'UTC') AS horizon
SELECT
    id, attempt, name, group_id, state, sum(dateDiff('microsecond', entered, ended)) / 1e6 AS waited,
    sum(greatest(dateDiff('microsecond', greatest(entered, since), least(ended, until)), 0)) / 1e6 AS in_period
FROM (
    SELECT
        id, attempt, name, group_id, state, entered,
        ifNull(left_at, greatest(least(horizon, ifNull(deadline, horizon)), entered)) AS ended
    FROM _selected(
        kinds = ['job'], system = {system:String}, pool = {pool:String}, waiting = true, name = '', group_id = '',
        attr_keys = [], attr_values = [], since = {since:String}, until = {until:String}, at = {at:String}
    )
    ARRAY JOIN stage_names AS stage, stage_starts AS entered, stage_ends AS left_at
    WHERE stage = 'queued' AND has(pools, {pool:String})
)
GROUP BY id, attempt, name, group_id, state
HAVING in_period > 0
ORDER BY waited DESC, id, attempt
LIMIT 10;

-- name: pool_notes
SELECT time, note, JSONExtractString(line, 'reason') AS reason FROM _notes FINAL
WHERE id = {pool:String} AND system = {system:String} AND note IN ('error', 'change')
    AND time BETWEEN {since:DateTime64(6, 'UTC')} AND {until:DateTime64(6, 'UTC')}
ORDER BY time, line;

-- name: needed
-- Every attempt of the jobs in the set $ids.
SELECT id, attempt, name, state, outcome, start_time, end_time, approximate FROM _attempts_as_of(at = {at:String})
WHERE kind = 'job' AND system = {system:String}
    AND (start_day, id) IN (SELECT toDate(time), id FROM _events WHERE kind = 'job' AND id IN $ids)
ORDER BY id, attempt;

-- name: blocked
-- What each job that is still blocked needs.
SELECT id, argMax(needs, attempt) AS needed FROM _selected(
    kinds = ['job'], system = {system:String}, pool = '', waiting = false, name = '', group_id = '',
    attr_keys = [], attr_values = [], since = {at:String}, until = {at:String}, at = {at:String}
)
WHERE state = 'blocked' AND notEmpty(needs)
GROUP BY id;

-- name: held
-- Each stage in which a job held slots of the pool, as _pool_spells counts them. holder is its value of the key `by`, a
-- column or attrs.KEY. An empty key gives the group, and then the user too.
SELECT
    multiIf(
        {by:String} IN ('', 'group_id'), group_id, {by:String} = 'name', name, {by:String} = 'id', id, {by:String} = 'host', host,
        {by:String} = 'slots', toString(slots), attrs[substring({by:String}, 7)]
    ) AS holder,
    if({by:String} = '', attrs['user'], '') AS holding_user,
    toUnixTimestamp64Micro(entered) AS start_us,
    toUnixTimestamp64Micro(ifNull(left_at, toDateTime64({until:String}, 6, 'UTC'))) AS end_us,
    slots,
    cityHash64(id, attempt) % 9007199254740881 AS attempt_key,
    cityHash64(host) % 9007199254740881 AS host_key
FROM _selected(
    kinds = ['job'], system = {system:String}, pool = {pool:String}, waiting = false, name = '', group_id = '',
    attr_keys = [], attr_values = [], since = {since:String}, until = {until:String}, at = {at:String}
)
ARRAY JOIN
    stage_names AS stage, stage_starts AS entered, stage_ends AS left_at,
    arrayFill(other -> other != 'killing', stage_names) AS before_killing
WHERE pool = {pool:String} AND stage != 'suspended' AND before_killing NOT IN ('blocked', 'queued')
    AND entered < {until:String} AND ifNull(left_at > {since:String}, true);

-- name: host_turns
-- When the jobs on each host that is a known worker begin to count (1), and cease to (-1).
SELECT cityHash64(worker) % 9007199254740881 AS host_key, turn.1 AS time_us, turn.2 AS change
FROM _host_lives(system = {system:String}, pool = {pool:String}, since = {since:String}, until = {until:String}, at = {at:String})
ARRAY JOIN turns AS turn
WHERE system = {system:String};

-- name: size_and_boot
-- The pool's last max_slots, and of the workers that were there in the period the median boot time and the most at once.
SELECT
    (
        SELECT argMax(max_slots, time_us) FROM _pool_sizes(
            system = {system:String}, pool = {pool:String}, since = {since:String}, until = {until:String},
            at = {at:String}, now = {now:String}
        )
        WHERE time_us < toUnixTimestamp64Micro(toDateTime64({until:String}, 6, 'UTC'))
    ) AS size,
    quantileExactIf(stage_us[1], stage_names[1] = 'booting' AND stage_names[2] = 'running') / 1e6 AS boot_s,
    maxIntersections(toUnixTimestamp64Micro(start_time), ifNull(toUnixTimestamp64Micro(end_time), 9000000000000000)) AS most_workers
FROM _selected(
    kinds = ['worker'], system = {system:String}, pool = {pool:String}, waiting = false, name = '', group_id = '',
    attr_keys = [], attr_values = [], since = {since:String}, until = {until:String}, at = {at:String}
);
