-- Finding entities by id. An empty system means any.

-- name: exact
SELECT system, kind, min(time) AS first_event FROM _events
WHERE kind IN {kinds:Array(String)} AND id = {id:String} AND ({system:String} = '' OR system = {system:String})
GROUP BY system, kind
ORDER BY system, kind;

-- name: namesakes
-- The other jobs to which the scheduler gave an id. They are stored as ID~2 and so on.
SELECT DISTINCT id FROM _attempts_by_day
WHERE kind = 'job' AND system = {system:String}
    AND (day, id) IN (SELECT toDate(time), id FROM _events WHERE kind = 'job' AND id > {id:String} || '~' AND id < {id:String} || '~:')
    AND attrs['reused_id'] = {id:String} AND start_time <= {at:DateTime64(6, 'UTC')}
ORDER BY length(id), id;

-- name: near
-- The id in another case, then ids a slip or two away, then ids that hold the text, then entities whose name is it or holds it.
WITH lowerUTF8({text:String}) AS wanted, lowerUTF8(id) AS lowered, if(length(wanted) < 6, 1, 2) AS slips
SELECT system, kind, id, min(distance) AS best
FROM (
    SELECT system, kind, id, start_time,
        if(abs(length(id) - length(wanted)) <= slips, damerauLevenshteinDistance(lowered, wanted), 9) AS edits,
        multiIf(
            edits <= slips, edits, position(lowered, wanted) > 0, 3, lowerUTF8(name) = wanted, 4,
            position(lowerUTF8(name), wanted) > 0, 5, 9
        ) AS distance
    FROM _attempts_by_day
    WHERE kind IN {kinds:Array(String)} AND state != '' AND ({system:String} = '' OR system = {system:String}) AND distance < 9
    ORDER BY distance, start_time DESC, id, system
    LIMIT 20 * {limit:UInt32}
)
GROUP BY system, kind, id
ORDER BY best, max(start_time) DESC, id, system
LIMIT {limit:UInt32};

-- name: newest_attempts
SELECT
    system, kind, id, attempt, name, pool, state, outcome, start_time,
    if(hasAny(flags, ['lost', 'end_unknown']), NULL, attempts.seconds) AS seconds
FROM _attempts_as_of(at = {at:String}) AS attempts
WHERE kind IN {kinds:Array(String)}
    AND (start_day, id) IN (SELECT toDate(time), id FROM _events WHERE kind IN {kinds:Array(String)} AND id IN {ids:Array(String)})
ORDER BY attempt DESC
LIMIT 1 BY system, kind, id;

-- name: systems
SELECT system FROM _activity GROUP BY system ORDER BY system;

-- name: pools
-- The earliest of all rows' versions is as a rule confirmed by its own attempt, and then the pool's others are not read.
WITH
    (
        SELECT groupArray((place, first.1, first.3)) FROM (
            SELECT CAST((kind, system, pool, waits_in) AS Tuple(String, String, String, String)) AS place, first FROM (
                SELECT kind, system, pool, waits_in, min((first_time, stage_names[1] = 'booting' AND revised_until = 0, id)) AS first
                FROM _attempts_by_day
                WHERE kind IN ('job', 'worker') AND state != '' AND ({system:String} = '' OR system = {system:String})
                GROUP BY kind, system, pool, waits_in
            )
        )
    ) AS likely,
    (
        SELECT groupArray(row) FROM system.one ARRAY JOIN likely AS row
        WHERE row IN (
            SELECT (CAST((kind, system, pool, waits_in) AS Tuple(String, String, String, String)), first_time, id)
            FROM _attempts_by_day FINAL
            WHERE (kind, day, id) IN (SELECT row.1.1, toDate(row.2), row.3 FROM system.one ARRAY JOIN likely AS row)
        )
    ) AS confirmed
SELECT system, pool, min(first) AS first_event FROM (
    SELECT place.2 AS system, arrayJoin(arrayPushBack(if(place.4 = '', [], splitByChar(',', place.4)), place.3)) AS pool, first
    FROM (
        SELECT row.1 AS place, row.2 AS first FROM system.one ARRAY JOIN confirmed AS row
        UNION ALL
        SELECT CAST((kind, system, pool, waits_in) AS Tuple(String, String, String, String)) AS place, min(first_time)
        FROM _attempts_by_day FINAL
        WHERE length(confirmed) < length(likely) AND kind IN ('job', 'worker') AND state != ''
        GROUP BY kind, system, pool, waits_in
    )
    UNION ALL
    SELECT system, id AS pool, min(time) AS first FROM _notes WHERE id != '*' GROUP BY system, id
)
WHERE {system:String} = '' OR system = {system:String}
GROUP BY system, pool
ORDER BY system, pool;

-- name: has_attr_key
SELECT count() FROM (
    (SELECT 1 FROM _attempts_by_day WHERE there_until >= {since:String} AND mapContains(attrs, {key:String}) LIMIT 1)
    UNION ALL
    (SELECT 1 FROM _notes WHERE time >= {since:String} AND JSONHas(line, 'attrs', {key:String}) LIMIT 1)
);
