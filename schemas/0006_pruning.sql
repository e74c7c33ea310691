-- What a `prune` that is under way removes: a row for each entity and each note of a pool, with its events' digests.
-- is_superseded marks the note of an earlier pruning.
CREATE TABLE IF NOT EXISTS _pruning (
    run LowCardinality(String),
    system LowCardinality(String),
    kind LowCardinality(String),
    id String,
    digests Array(UInt64) CODEC(NONE),
    is_superseded Bool
)
ENGINE = MergeTree
PARTITION BY run
ORDER BY (run, system, kind, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
