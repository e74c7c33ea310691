-- What the server needs beyond the reports. An empty system means any.

-- name: alive
SELECT count() FROM _migrations;

-- name: activity
SELECT system, min(first) AS first_event, max(if(newest <= {limit:DateTime64(6, 'UTC')}, newest, first)) AS newest_event
FROM _activity
WHERE first <= {limit:DateTime64(6, 'UTC')}
GROUP BY system
ORDER BY system;

-- name: has_pool
-- Without FINAL, so that it stops at the first row.
SELECT count() FROM (
    (SELECT 1 FROM _events WHERE kind = 'pool' AND id = {pool:String} AND system = {system:String} LIMIT 1)
    UNION ALL
    (SELECT 1 FROM _attempts WHERE pool = {pool:String} AND system = {system:String} LIMIT 1)
);

-- name: rejects
SELECT system, count() AS rejects FROM rejects GROUP BY system;

-- name: recent_stages
-- As the report latency counts them, but of the stages that were left in a period. Selecting by start, as that does,
-- would leave out every stage that is longer than the period.
WITH
    arrayLastIndex(other -> other = stage, stage_names) AS last_visit,
    arraySum(
        (other, entered, left_at) -> if(other = stage, ifNull(dateDiff('microsecond', entered, left_at), 0), 0),
        stage_names, stage_starts, stage_ends
    ) / 1e6 AS length
SELECT system, pool, kind, stage, quantilesExactInclusive(0.5, 0.9, 0.99)(length) AS percentiles
FROM _attempts_during(
    kind = {kind:String}, system = '', pool = '',
    since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}
)
ARRAY JOIN arrayDistinct(stage_names) AS stage
WHERE stage_ends[last_visit] BETWEEN {since:DateTime64(6, 'UTC')} AND {until:DateTime64(6, 'UTC')}
    AND NOT (has(flags, 'lost') AND last_visit = length(stage_names))
GROUP BY system, pool, kind, stage
ORDER BY system, pool, stage;

-- name: pool_marks
-- A pool's changes, and its errors counted by bucket.
SELECT note, min(time) AS first, count() AS count, uniqExact(reason) AS reasons, topK(1)(reason)[1] AS commonest
FROM events
WHERE kind = 'pool' AND id = {pool:String} AND system = {system:String} AND note IN ('error', 'change')
    AND time BETWEEN {since:DateTime64(6, 'UTC')} AND {until:DateTime64(6, 'UTC')}
GROUP BY note, intDiv(toUnixTimestamp64Micro(time), if(note = 'change', 1, {every_s:Int64} * 1000000))
ORDER BY first DESC
LIMIT 1000;

-- name: group_systems
SELECT DISTINCT system FROM _attempts
WHERE kind = 'job' AND group_id = {group_id:String} AND {system:String} IN ('', system)
ORDER BY system;

-- name: named
-- The pools and groups whose names hold a text.
SELECT * FROM (
    SELECT DISTINCT system, toString(pool) AS pool, '' AS group_id FROM _attempts
    WHERE kind IN ('job', 'worker') AND positionCaseInsensitiveUTF8(_attempts.pool, {text:String}) > 0
    UNION DISTINCT
    SELECT DISTINCT system, id, '' FROM _events WHERE kind = 'pool' AND positionCaseInsensitiveUTF8(id, {text:String}) > 0
    UNION DISTINCT
    SELECT DISTINCT system, '', group_id FROM _attempts
    WHERE kind = 'job' AND positionCaseInsensitiveUTF8(group_id, {text:String}) > 0
)
WHERE {system:String} IN ('', system)
ORDER BY group_id != '', length(pool || group_id), pool, group_id, system
LIMIT 20;

-- name: members
-- The attempts whose group_id, host or parent has a value: those in first, then the latest to end.
-- Any version of a row can make its id a candidate, which needs no FINAL.
SELECT
    system, kind, id, attempt, name, pool, state, outcome, start_time, end_time, seconds,
    stage_names, stage_steps, stage_starts, stage_ends,
    count() OVER () AS total, min(start_time) OVER () AS first_start, max(end_time) OVER () AS last_end,
    countIf(end_time IS NULL) OVER () AS open
FROM _attempts_with_stages
WHERE kind = {kind:String} AND system = {system:String} AND {column:Identifier} = {value:String}
    AND id IN (
        SELECT id FROM _attempts
        WHERE kind = {kind:String} AND system = {system:String} AND {column:Identifier} = {value:String}
    )
ORDER BY id IN $first DESC, end_time DESC NULLS FIRST, id, attempt
LIMIT {limit:UInt32};

-- name: workers
SELECT DISTINCT id FROM _attempts WHERE kind = 'worker' AND id IN $ids AND system = {system:String};

-- name: longest_waits
-- The attempts that were queued for longest within a period, also those that began before it or still wait.
WITH {since:DateTime64(6, 'UTC')} AS since, {until:DateTime64(6, 'UTC')} AS until
SELECT
    id, attempt, name, group_id, state,
    arraySum(
        (stage, entered, left_at) -> if(
            stage = 'queued',
            greatest(dateDiff('microsecond', greatest(entered, since), least(ifNull(left_at, until), until)), 0), 0
        ),
        stage_names, stage_starts, stage_ends
    ) / 1e6 AS waited
FROM _attempts_during(
    kind = 'job', system = {system:String}, pool = {pool:String},
    since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}
)
WHERE pool = {pool:String}
ORDER BY waited DESC, id, attempt
LIMIT 10;
