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

-- name: delete_listed_events
-- These very events and no others, so that none goes that the archive lacks.
ALTER TABLE {table:Identifier} DELETE WHERE has({systems:Array(String)}, system) AND (id, digest) IN (
    SELECT id, arrayJoin(digests) FROM _pruning WHERE run = {run:String} AND arrayMin(digests) % {shares:UInt32} = {share:UInt32}
);

-- name: delete_listed_entities
ALTER TABLE {table:Identifier} DELETE WHERE (system, kind, id) IN (
    SELECT system, kind, id FROM _pruning WHERE run = {run:String} AND cityHash64(id) % {shares:UInt32} = {share:UInt32}
);

-- name: delete_listed_while_open
ALTER TABLE {table:Identifier} DELETE WHERE state != '' AND end_time IS NULL AND (system, kind, id) IN (
    SELECT system, kind, id FROM _pruning WHERE run = {run:String} AND cityHash64(id) % {shares:UInt32} = {share:UInt32}
);

-- name: delete_old_rejects
ALTER TABLE {table:Identifier} DELETE WHERE received_at < toDateTime64({cut:String}, 6, 'UTC') AND ({system:String} = '' OR system = {system:String})
    AND (system, origin, digest) NOT IN (SELECT system, origin, digest FROM _past_limit);

-- name: delete_old_activity
ALTER TABLE {table:Identifier} DELETE WHERE has({systems:Array(String)}, system) AND first < toDateTime64({cut:String}, 6, 'UTC');

-- name: delete_old_periods
-- A row ends where the last of its notes does, and that is the last of them to go.
ALTER TABLE {table:Identifier} DELETE WHERE has({systems:Array(String)}, system)
    AND until_us < toUnixTimestamp64Micro(toDateTime64({cut:String}, 6, 'UTC'))
    AND (system, pool, note, until_us) NOT IN (
        SELECT system, id, note, until_us FROM _notes WHERE note IN ('covered', 'partial') AND time < toDateTime64({cut:String}, 6, 'UTC')
    );

-- name: drop_listed
ALTER TABLE _pruning DROP PARTITION {run:String};
