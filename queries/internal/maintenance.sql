-- name: systems
SELECT system, min(first) AS first, max(newest) AS newest FROM _activity GROUP BY system ORDER BY system;

-- name: totals
SELECT
    (SELECT count() FROM events WHERE ({system:String} = '' OR system = {system:String})) AS events,
    (SELECT count() FROM attempts WHERE ({system:String} = '' OR system = {system:String})) AS attempts,
    (SELECT count() FROM attempts WHERE ({system:String} = '' OR system = {system:String}) AND end_time IS NULL) AS open_attempts,
    (SELECT count() FROM rejects WHERE ({system:String} = '' OR system = {system:String})) AS rejects;

-- name: systems_and_kinds
SELECT DISTINCT system, kind FROM _events WHERE ({system:String} = '' OR system = {system:String}) ORDER BY system, kind;

-- name: next_ids
-- Reading in key order with a limit on rows, not ids, makes a page cost the same anywhere in the table.
SELECT DISTINCT id FROM (
    SELECT id FROM _events
    WHERE kind = {kind:String} AND id > {after:String} AND system = {system:String}
    ORDER BY kind, id LIMIT 50000
)
ORDER BY id;

-- name: current_ids
-- The entities that have an event at or after a time, or an attempt that is still open.
SELECT id FROM _events WHERE $entities AND time >= {time:DateTime64(6, 'UTC')}
UNION DISTINCT
SELECT id FROM attempts WHERE $entities AND end_time IS NULL;

-- name: next_pool_notes
SELECT DISTINCT time, digest, line FROM _events
WHERE kind = 'pool' AND id = {id:String} AND system = {system:String}
    AND (time, digest) > ({time:DateTime64(6, 'UTC')}, {digest:UInt64})
ORDER BY time, digest LIMIT 20000;

-- name: standing_pool_notes
-- A pool's figures hold until they are stated again, so the last ones before a time still count after it.
SELECT line FROM (
    SELECT line, rank() OVER (PARTITION BY note ORDER BY time DESC) AS place FROM events
    WHERE kind = 'pool' AND id = {id:String} AND system = {system:String}
        AND note IN ('max_slots', 'reported_pending') AND time < {time:DateTime64(6, 'UTC')}
)
WHERE place = 1
UNION ALL
-- Pruned time must stay uncovered.
SELECT line FROM events
WHERE kind = 'pool' AND id = '*' AND id = {id:String} AND system = {system:String}
    AND note IN ('pruned', 'restored') AND time < {time:DateTime64(6, 'UTC')};

-- name: next_rejects
SELECT system, origin, cause, hex(bytes) AS data, digest FROM _rejects FINAL
WHERE ({system:String} = '' OR system = {system:String})
    AND received_at < {before:DateTime64(6, 'UTC')}
    AND (system, origin, digest) > ({after_system:String}, {after_origin:String}, {after_digest:UInt64})
ORDER BY system, origin, digest LIMIT {limit:UInt32};

-- name: largest_reject
SELECT max(length(bytes)) FROM _rejects;

-- name: now
SELECT now64(6, 'UTC');

-- name: not_refolded
SELECT DISTINCT system, kind, id FROM _attempts_by_day FINAL WHERE folded_at < {time:DateTime64(6, 'UTC')};

-- name: systems_without_events
SELECT system FROM (SELECT DISTINCT toString(system) AS system FROM _attempts_by_day UNION DISTINCT SELECT system FROM _activity)
WHERE system NOT IN (SELECT DISTINCT toString(system) FROM _events);
