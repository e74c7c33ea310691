-- The statements that change the store, other than inserts and migrations.

-- name: create_migrations
CREATE TABLE IF NOT EXISTS _migrations (
    version UInt32, name String, applied_at DateTime('UTC') DEFAULT now(), uuid UUID DEFAULT generateUUIDv4()
)
ENGINE = MergeTree ORDER BY version
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- name: delete_rejects
ALTER TABLE {table:Identifier} DELETE WHERE has({digests:Array(UInt64)}, digest);

-- name: delete_attempts
ALTER TABLE {table:Identifier} DELETE WHERE system = {system:String} AND kind = {kind:String} AND has({ids:Array(String)}, id);

-- name: delete_system
ALTER TABLE {table:Identifier} DELETE WHERE system = {system:String};

-- name: cancel_deletions
KILL MUTATION WHERE database = currentDatabase() AND table = {table:String};

-- name: restore_activity
INSERT INTO _activity
SELECT system, toStartOfHour(time) AS hour, min(time), max(time) FROM _events WHERE $entities GROUP BY system, hour;

-- name: restore_notes
INSERT INTO _notes (line) SELECT line FROM _events WHERE kind = 'pool' AND $entities;
