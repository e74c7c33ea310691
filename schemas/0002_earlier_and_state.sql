-- Every statement may run twice, and none rewrites stored rows.

-- What the fold gave for an attempt from since to until, where a later event changed its view of that time. It is
-- empty for nearly all rows. An entry's stages are the row's first `kept` stages, then its own.
ALTER TABLE _attempts
    ADD COLUMN IF NOT EXISTS earlier Array(Tuple(
        since DateTime64(6, 'UTC'), until DateTime64(6, 'UTC'), state String, outcome String, reason String,
        start_time DateTime64(6, 'UTC'), end_time Nullable(DateTime64(6, 'UTC')), approximate Bool, flags Array(String),
        kept UInt32, stage_names Array(String), stage_steps Array(String), stage_starts Array(DateTime64(6, 'UTC'))
    )) AFTER stage_starts,
    ADD COLUMN IF NOT EXISTS waits_in LowCardinality(String) MATERIALIZED attrs['waits_in'],
    -- A fate of 2 now means any end of unknown time, and not only one by close-lost.
    MODIFY COLUMN sum_fates Array(UInt8) MATERIALIZED arrayMap(
        stage -> multiIf(
            stage != 'total' AND stage != stage_names[-1], 0, end_time IS NULL, 1,
            has(flags, 'lost') OR has(flags, 'end_unknown'), 2, 0
        ),
        sum_stages
    ),
    -- Rows from an older fold would lose to the stored ones, and their new events go unseen. So a consumer that was left
    -- running fails here, and acknowledges nothing.
    ADD CONSTRAINT IF NOT EXISTS upgrade_lifecycle_for_fold_2 CHECK bitShiftRight(version, 32) >= 2;

-- What the store remembers about itself: which views it has, and work that has begun and must be finished. The last
-- value of a key stands, and an empty one removes the key.
CREATE TABLE IF NOT EXISTS _state (
    key String,
    value String,
    written_at DateTime64(9, 'UTC') DEFAULT now64(9)
)
ENGINE = ReplacingMergeTree(written_at)
ORDER BY key
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- How far each Kafka partition has been stored. Kafka forgets an idle group's offsets sooner than it does the records.
CREATE TABLE IF NOT EXISTS _kafka_positions (
    topic_id String,
    group_id String,
    partition Int32,
    offset Int64
)
ENGINE = ReplacingMergeTree(offset)
ORDER BY (topic_id, group_id, partition)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
