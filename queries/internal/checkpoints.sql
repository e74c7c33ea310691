-- Folding a long history from its checkpoint. $entities is filled in by histories.entity_filter.

-- name: newest
SELECT argMax(seam, written_at) AS seam, argMax(digest, written_at) AS digest FROM _checkpoints
WHERE $entities
GROUP BY system, kind, id;

-- name: cut
-- Of an event's entity, in microseconds. The entities are of one system and one kind.
transform(id, JSONExtract($by_id, 1, 'Array(String)'), JSONExtract($by_id, 2, 'Array(Int64)'), toInt64(0));

-- name: heads
SELECT id, count() AS events FROM _events FINAL
WHERE $entities AND toUnixTimestamp64Micro(time) <= $cut
GROUP BY id
SETTINGS use_query_condition_cache = 0;

-- name: tails
-- The bare bound lets the index on time be used.
SELECT line FROM _events
PREWHERE $entities AND time > {earliest:DateTime64(6, 'UTC')} AND toUnixTimestamp64Micro(time) > $cut
SETTINGS use_query_condition_cache = 0;

-- name: joined
-- The JSON objects in $rows, each with the stages of its checkpoint before its own. It fails if one has been replaced.
-- $structure is the statement below that has the table's name.
INSERT INTO $table ($columns)
SELECT $columns FROM (
    SELECT own.* REPLACE (
        arrayConcat(head.stage_names, own.stage_names) AS stage_names,
        arrayConcat(head.stage_steps, own.stage_steps) AS stage_steps,
        arrayConcat(head.stage_starts, own.stage_starts) AS stage_starts
    )
    FROM format(JSONEachRow, '
        base UInt64, system String, kind String, id String, stage_names Array(String), stage_steps Array(String),
        stage_starts Array(DateTime64(6)), $structure
    ', $rows) AS own
    LEFT ANY JOIN (
        SELECT digest AS base, true AS is_there, stage_names, stage_steps, stage_starts FROM _checkpoints
        PREWHERE $entities AND digest IN ($digests)
    ) AS head ON own.base = head.base
    WHERE NOT throwIf(NOT is_there)
);

-- name: _checkpoints
seam String;

-- name: _attempts_by_day
attempt UInt32, day Date, version UInt64, name String, pool String, group_id String, host String, slots UInt32,
state String, outcome String, reason String, start_time DateTime64(6), end_time Nullable(DateTime64(6)),
approximate Bool, flags Array(String), deadline Nullable(DateTime64(6)), needs Array(String), parent String,
runs_as Tuple(system String, id String, attempt Nullable(UInt32)), url String, attrs Map(String, String),
earlier Array(Tuple(
    since DateTime64(6), until DateTime64(6), state String, outcome String, reason String, start_time DateTime64(6),
    end_time Nullable(DateTime64(6)), approximate Bool, flags Array(String), kept UInt32, stage_names Array(String),
    stage_steps Array(String), stage_starts Array(DateTime64(6))
));
