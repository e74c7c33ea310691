-- The fold of a long history up to a cut, so that a new event needs only those after it. lifecycle/_store/seams.py says
-- what `seam` holds. Any checkpoint of an entity will do, and losing one only makes the next fold a whole one.
CREATE TABLE IF NOT EXISTS _checkpoints (
    system String,
    kind String,
    id String,
    seam String,
    stage_names Array(LowCardinality(String)),
    stage_steps Array(LowCardinality(String)),
    stage_starts Array(DateTime64(6, 'UTC')),
    digest UInt64 MATERIALIZED sipHash64(seam),
    written_at DateTime64(9, 'UTC') DEFAULT now64(9)
)
ENGINE = ReplacingMergeTree(written_at)
ORDER BY (kind, id, system)
SETTINGS index_granularity = 1, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The limit that the entity is past half of. Under another limit the row says nothing.
ALTER TABLE _large_entities ADD COLUMN IF NOT EXISTS max_events UInt32 DEFAULT 50000;
