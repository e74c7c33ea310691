-- The statements that change the store, other than inserts and migrations.

-- name: create_migrations
CREATE TABLE IF NOT EXISTS _migrations (
    version UInt32, name String, applied_at DateTime('UTC') DEFAULT now(), uuid UUID DEFAULT generateUUIDv4()
)
ENGINE = MergeTree ORDER BY version
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- name: delete_rejects
ALTER TABLE _rejects DELETE WHERE has({digests:Array(UInt64)}, digest) SETTINGS mutations_sync = 2;

-- name: delete_attempts
ALTER TABLE _attempts DELETE WHERE system = {system:String} AND kind = {kind:String} AND has({ids:Array(String)}, id)
SETTINGS mutations_sync = 2;

-- name: restore_activity
INSERT INTO _activity
SELECT system, toStartOfHour(time) AS hour, min(time), max(time) FROM _events GROUP BY system, hour;

-- name: delete_system
ALTER TABLE {table:Identifier} DELETE WHERE system = {system:String} SETTINGS mutations_sync = 2;
