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
-- Without FINAL: the reader skips repeats. Past the cap it asks for fewer entities, and for one there is none.
SELECT line FROM _events
PREWHERE $entities
ORDER BY kind, id, system, time, digest
SETTINGS max_result_bytes = $most_bytes, optimize_read_in_order = 0, use_query_condition_cache = 0;

-- name: ids_of_other_batches
-- And the empty id, if the server that answers has the batch itself, in which `witness` is an id.
SELECT id FROM (
    SELECT DISTINCT id FROM _events WHERE $entities AND (batch < {first:UInt64} OR batch > {number:UInt64})
    UNION ALL
    SELECT DISTINCT '' FROM _events WHERE kind = {kind:String} AND id = {witness:String} AND batch = {number:UInt64}
)
SETTINGS use_query_condition_cache = 0;

-- name: large_entities
SELECT DISTINCT system, kind, id, max_events FROM _large_entities;

-- name: history_size
-- Of one entity, and which of the $lines it has.
SELECT count() AS events, sum(length(line)) AS size_bytes, groupArrayIf(line, line IN $lines) AS known
FROM _events FINAL
WHERE $entities
SETTINGS use_query_condition_cache = 0;

-- name: identity
SELECT min(toString(uuid)) FROM _migrations WHERE version = 1;

-- name: has_rows
SELECT (SELECT count() FROM _events) + (SELECT count() FROM _attempts_by_day) > 0;

-- name: largest_part
SELECT max(bytes_on_disk) FROM system.parts WHERE database = currentDatabase() AND table = {table:String} AND active;

-- name: pending_deletions
SELECT count() AS count, max(latest_fail_reason) AS failure FROM system.mutations
WHERE database = currentDatabase() AND table = {table:String} AND NOT is_done;

-- name: left_to_copy
SELECT count() AS rows, toUInt64(ifNull((
    SELECT total_bytes / greatest(total_rows, 1) FROM system.tables WHERE database = currentDatabase() AND name = '_attempts'
), 0) * rows) AS bytes
FROM _attempts
WHERE kind > {kind:String} OR (kind = {kind:String} AND id > {id:String});

-- name: next_page_to_copy
SELECT max((toString(kind), id)) AS last, count() AS rows FROM (
    SELECT kind, id FROM _attempts WHERE kind > {kind:String} OR (kind = {kind:String} AND id > {id:String})
    ORDER BY kind, id LIMIT {limit:UInt32}
);

-- name: in_page_to_copy
WHERE (kind > {kind:String} OR (kind = {kind:String} AND id > {id:String}))
    AND (kind < {last_kind:String} OR (kind = {last_kind:String} AND id <= {last_id:String}));

-- name: count_entities
SELECT uniq(system, kind, id) FROM _attempts_by_day;
