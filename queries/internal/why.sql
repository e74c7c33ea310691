-- What happened in one pool from since to until. Spans are in microseconds since 1970, and an open one ends at until.
-- To _attempts_during an empty pool means any, while here it means the jobs and workers that name none.

-- name: job_spans
-- A job holds its slots in every stage but blocked and queued, unless it is killed while it waits. It starts when it
-- first gets a host after a wait. What holds a slot must agree with the view _pool_spells.
WITH toUnixTimestamp64Micro({until:DateTime64(6, 'UTC')}) AS until_us
SELECT
    stage = 'queued' AS queued,
    stage IN ('provisioning', 'starting', 'running') AND stage_before IN ('', 'blocked', 'queued') AS starts,
    toUnixTimestamp64Micro(entered) AS start_us,
    ifNull(toUnixTimestamp64Micro(left_at), until_us) AS end_us,
    slots,
    toUnixTimestamp64Micro(start_time) AS began_us,
    ifNull(toUnixTimestamp64Micro(deadline), until_us) AS deadline_us,
    if(queued, '', host) AS held_host,
    if(starts, group_id, '') AS started_group,
    cityHash64(id, attempt) % 9007199254740881 AS attempt_key
FROM _attempts_during(
    kind = 'job', system = {system:String}, pool = {pool:String},
    since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}
)
ARRAY JOIN
    stage_names AS stage, stage_starts AS entered, stage_ends AS left_at,
    arrayPopBack(arrayPushFront(stage_names, '')) AS stage_before, arrayEnumerate(stage_names) AS position
WHERE pool = {pool:String} AND stage != 'blocked'
    AND (stage != 'killing' OR
        arrayLast(other -> other != 'killing', arraySlice(stage_names, 1, position)) NOT IN ('blocked', 'queued'))
    AND start_us <= until_us AND end_us >= toUnixTimestamp64Micro({since:DateTime64(6, 'UTC')});

-- name: worker_spans
SELECT
    stage,
    toUnixTimestamp64Micro(entered) AS start_us,
    toUnixTimestamp64Micro(ifNull(left_at, {until:DateTime64(6, 'UTC')})) AS end_us,
    slots
FROM _attempts_during(
    kind = 'worker', system = {system:String}, pool = {pool:String},
    since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}
)
ARRAY JOIN stage_names AS stage, stage_starts AS entered, stage_ends AS left_at
WHERE pool = {pool:String};

-- name: first_worker_event
SELECT toUnixTimestamp64Micro(minOrNull(start_time)) FROM attempts
WHERE kind = 'worker' AND system = {system:String} AND pool = {pool:String};

-- name: running_hosts
-- When a job on each host that is a worker counts: until that was first heard of, and while it runs. $hosts is a set of ids.
SELECT id, arraySort(arrayPushFront(groupArrayArray(spans), (toInt64(0), toUnixTimestamp64Micro(min(start_time))))) AS running
FROM (
    SELECT id, start_time, arrayFilter(
        (span, stage) -> stage = 'running' AND span.2 > toUnixTimestamp64Micro({since:DateTime64(6, 'UTC')}),
        arrayMap(
            (entered, left_at) -> (
                toUnixTimestamp64Micro(entered), toUnixTimestamp64Micro(ifNull(left_at, {until:DateTime64(6, 'UTC')}))
            ),
            stage_starts, stage_ends
        ),
        stage_names
    ) AS spans
    FROM _attempts_with_stages
    WHERE kind = 'worker' AND id IN $hosts AND system = {system:String}
)
GROUP BY id;

-- name: max_slots
-- The value in force at since, and each one after it.
SELECT greatest(sizes.time_us, toUnixTimestamp64Micro({since:DateTime64(6, 'UTC')})) AS time_us, argMax(max_slots, sizes.time_us) AS slots
FROM _pool_sizes(system = {system:String}, pool = {pool:String}, at = '2200-01-01', now = '2200-01-01') AS sizes
WHERE pool = {pool:String} AND sizes.time_us <= toUnixTimestamp64Micro({until:DateTime64(6, 'UTC')})
GROUP BY 1
ORDER BY 1;

-- name: pool_notes
SELECT time, note, reason FROM events
WHERE kind = 'pool' AND id = {pool:String} AND system = {system:String} AND note IN ('error', 'change')
    AND time BETWEEN {since:DateTime64(6, 'UTC')} AND {until:DateTime64(6, 'UTC')}
ORDER BY time, line;

-- name: needed
-- Every attempt of the jobs in the set $ids.
SELECT id, attempt, name, state, outcome, start_time, end_time, needs FROM attempts
WHERE kind = 'job' AND id IN $ids AND system = {system:String}
ORDER BY id, attempt;
