-- What the store reads to open itself and to fold. $entities is filled in by histories.entity_filter.

-- name: schema_version
SELECT max(version) FROM _migrations;

-- name: state
SELECT (SELECT max(version) FROM _migrations) AS version, mapFromArrays(groupArray(key), groupArray(value)) AS state
FROM _state FINAL
WHERE value != '';

-- name: table_names
SELECT groupArray(name) FROM system.tables WHERE database = currentDatabase();

-- name: history
-- Without FINAL: the reader skips repeats. Past the cap it asks for fewer entities.
SELECT line FROM _events
PREWHERE $entities
ORDER BY kind, id, system, time, digest
SETTINGS max_result_bytes = 100000000, optimize_read_in_order = 0, use_query_condition_cache = 0;

-- name: large_entities
SELECT DISTINCT system, kind, id FROM _large_entities;

-- name: identity
SELECT min(toString(uuid)) FROM _migrations WHERE version = 1;

-- name: has_rows
SELECT (SELECT count() FROM _events) + (SELECT count() FROM _attempts) > 0;

-- name: largest_part
SELECT max(bytes_on_disk) FROM system.parts WHERE database = currentDatabase() AND table = {table:String} AND active;

-- name: pending_deletions
SELECT count() AS count, max(latest_fail_reason) AS failure FROM system.mutations
WHERE database = currentDatabase() AND table = {table:String} AND NOT is_done;
