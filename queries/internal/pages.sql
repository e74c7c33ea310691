-- What the server needs beyond the reports. An empty system means any.

-- name: alive
SELECT count() FROM _migrations;

-- name: has_pool
-- Without FINAL, so that the table's projection answers it.
SELECT count() FROM (
    (SELECT 1 FROM _notes WHERE id = {pool:String} AND system = {system:String} GROUP BY system)
    UNION ALL
    (
        SELECT 1 FROM _attempts_by_day
        WHERE (pool = {pool:String} OR has(splitByChar(',', toString(waits_in)), {pool:String})) AND system = {system:String}
            AND state != ''
        GROUP BY system
    )
);

-- name: rejects
SELECT system, count() AS rejects FROM rejects GROUP BY system;

-- name: recent_stages
-- As the report latency counts them, but of the stages that were left since a time. Selecting by start, as that does,
-- would leave out every stage that is longer than the period.
WITH
    arrayLastIndex(other -> other = stage, stage_names) AS last_visit,
    arraySum(
        (other, entered, left_at) -> if(other = stage, ifNull(dateDiff('microsecond', entered, left_at), 0), 0),
        stage_names, stage_starts, stage_ends
    ) / 1e6 AS length
SELECT system, pool, kind, stage, quantilesExactInclusive(0.5, 0.9, 0.99)(length) AS percentiles
FROM _selected(
    kinds = ['job', 'worker'], waiting = false, system = '', pool = '', name = '', group_id = '', attr_keys = [],
    attr_values = [], since = {since:String}, until = {at:String}, at = {at:String}
)
ARRAY JOIN arrayDistinct(stage_names) AS stage
WHERE stage_ends[last_visit] >= toDateTime64({since:String}, 6, 'UTC')
    AND NOT (hasAny(flags, ['lost', 'end_unknown']) AND last_visit = length(stage_names))
GROUP BY system, pool, kind, stage
ORDER BY system, pool, stage;

-- name: is_crowded
-- Whether more than so many jobs began in a period. Without FINAL, so that it stops there, and an attempt may count twice.
SELECT count() > {jobs:UInt32} FROM (
    SELECT 1 FROM _attempts_by_day
    WHERE kind = 'job' AND day BETWEEN toDate({since:DateTime64(6, 'UTC')}) AND toDate({until:DateTime64(6, 'UTC')})
        AND start_time BETWEEN {since:DateTime64(6, 'UTC')} AND {until:DateTime64(6, 'UTC')}
        AND ({system:String} = '' OR system = {system:String})
    LIMIT {jobs:UInt32} + 1
)
SETTINGS max_threads = 1;

-- name: may_have
-- Whether the period may have workers, passes of loops, and jobs with steps. Any version of a row counts.
SELECT
    max(kind = 'worker') AS workers, max(kind = 'loop') AS loops,
    max(kind = 'job' AND (arrayExists(step -> step != '', stage_steps) OR notEmpty(earlier.since))) AS steps
FROM _attempts_by_day
WHERE there_until >= {since:DateTime64(6, 'UTC')} AND day <= toDate({until:DateTime64(6, 'UTC')}) + 1
    AND ({system:String} = '' OR system = {system:String});

-- name: any_user
-- Whether a job of the period names its user. Any version of a row counts.
SELECT count() FROM (
    SELECT 1 FROM _attempts_by_day
    WHERE kind = 'job' AND there_until >= {since:DateTime64(6, 'UTC')} AND day <= toDate({until:DateTime64(6, 'UTC')})
        AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
        AND attrs['user'] != ''
    LIMIT 1
);

-- name: trends
-- The report pending over time, with one row for each pool. figures lacks the buckets before the queue's first figure.
SELECT
    system, pool, min(time) AS first,
    arraySort((value, at) -> at, groupArray(peak), groupArray(time)) AS peaks,
    arraySort((value, at) -> at, groupArray(reported), groupArrayIf(time, reported IS NOT NULL)) AS figures
FROM ($pending_over_time)
GROUP BY system, pool;

-- name: pool_marks
-- A pool's changes, and its errors counted by bucket.
SELECT note, min(time) AS first, count() AS count, uniqExact(reason) AS reasons, topK(1)(reason)[1] AS commonest
FROM (
    SELECT note, time, JSONExtractString(line, 'reason') AS reason FROM _notes FINAL
    WHERE note IN ('error', 'change') AND id = {pool:String} AND system = {system:String}
        AND time BETWEEN {since:DateTime64(6, 'UTC')} AND {until:DateTime64(6, 'UTC')}
)
GROUP BY note, intDiv(toUnixTimestamp64Micro(time), if(note = 'change', 1, {every_s:Int64} * 1000000))
ORDER BY first DESC
LIMIT 1000;

-- name: systems_of_members
-- The systems in which a job's group_id or host has a value.
SELECT DISTINCT system FROM _attempts_by_day
WHERE kind = 'job' AND {column:Identifier} = {value:String} AND ({system:String} = '' OR system = {system:String})
ORDER BY system;

-- name: bearers
-- All that has exactly this id, and whether it had begun by then. A host that jobs name counts as a worker.
SELECT system, what, max(begun) AS has_begun FROM (
    SELECT system, toString(kind) AS what, min(time) <= {at:DateTime64(6, 'UTC')} AS begun FROM _events
    WHERE kind IN ('job', 'worker', 'resource', 'loop', 'pool') AND id = {id:String} AND (kind, id) != ('pool', '*')
    GROUP BY system, kind
    UNION ALL
    SELECT system, 'group', min(start_time) <= {at:DateTime64(6, 'UTC')} FROM _attempts_by_day
    WHERE kind = 'job' AND group_id = {id:String} GROUP BY system
    UNION ALL
    SELECT system, 'worker', min(start_time) <= {at:DateTime64(6, 'UTC')} FROM _attempts_by_day
    WHERE kind = 'job' AND host = {id:String} GROUP BY system
    UNION ALL
    SELECT system, 'pool', true FROM _attempts_by_day
    WHERE kind IN ('job', 'worker') AND pool = {id:String} AND state != '' GROUP BY system
)
WHERE {system:String} = '' OR system = {system:String}
GROUP BY system, what
ORDER BY what != 'job', what, system;

-- name: named
-- The pools, groups and hosts whose names hold a text.
SELECT * FROM (
    SELECT DISTINCT system, 'pool' AS what, toString(pool) AS title FROM _attempts_by_day
    WHERE kind IN ('job', 'worker') AND positionCaseInsensitiveUTF8(pool, {text:String}) > 0
    UNION DISTINCT
    SELECT DISTINCT system, 'pool', id FROM _notes WHERE id != '*' AND positionCaseInsensitiveUTF8(id, {text:String}) > 0
    UNION DISTINCT
    SELECT DISTINCT system, 'group', group_id FROM _attempts_by_day
    WHERE kind = 'job' AND positionCaseInsensitiveUTF8(group_id, {text:String}) > 0
    UNION DISTINCT
    SELECT DISTINCT system, 'host', host FROM _attempts_by_day
    WHERE kind = 'job' AND positionCaseInsensitiveUTF8(host, {text:String}) > 0
)
WHERE ({system:String} = '' OR system = {system:String})
ORDER BY what != 'pool', length(title), title, system, what
LIMIT 20;

-- name: members
-- The attempts whose group_id, host or parent has a value: those in first, then the latest to end.
-- With started, not those that were still waiting, whose host is one that they got later.
-- Any version of a row can make its id a candidate, which needs no FINAL.
SELECT
    system, kind, id, attempt, name, pool, state, outcome, start_time, end_time, approximate, flags, deadline,
    stage_names, stage_steps, stage_starts, stage_ends,
    count() OVER () AS total, countIf(end_time IS NULL) OVER () AS open
FROM _attempts_as_of(at = {at:String})
WHERE kind = {kind:String} AND system = {system:String} AND {column:Identifier} = {value:String}
    AND (start_day, id) IN (
        SELECT day, id FROM _attempts_by_day
        WHERE kind = {kind:String} AND system = {system:String} AND {column:Identifier} = {value:String}
    )
    AND ({started:Bool} = false OR state NOT IN ('blocked', 'queued'))
ORDER BY id IN $first DESC, end_time DESC NULLS FIRST, id, attempt
LIMIT {limit:UInt32};

-- name: stored_jobs
-- Those of some ids that had an event by then, with their names.
SELECT id, argMax(JSONExtractString(line, 'name'), (JSONHas(line, 'name'), time)) AS name FROM _events
WHERE kind = 'job' AND id IN {ids:Array(String)} AND system = {system:String}
GROUP BY id
HAVING min(time) <= {at:DateTime64(6, 'UTC')};
