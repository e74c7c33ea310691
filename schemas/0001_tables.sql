-- Names that start with an underscore are private. Programs read the views events, rejects, attempts and stages.
-- Every statement may run twice: two processes can meet an empty store at once, and either can die half way.
-- Inserts and merges are synced to disk, because the log and Kafka let go of an event once its insert has returned.

-- The only truth: each event's canonical line. Small granules keep the history of a few random ids cheap to read.
CREATE TABLE IF NOT EXISTS _events (
    line String CODEC(ZSTD(1)),
    kind LowCardinality(String) MATERIALIZED JSONExtractString(line, 'kind'),
    id String MATERIALIZED JSONExtractString(line, 'id') CODEC(LZ4),
    system LowCardinality(String) MATERIALIZED JSONExtractString(line, 'system'),
    time DateTime64(6, 'UTC') MATERIALIZED parseDateTime64BestEffort(JSONExtractString(line, 'time'), 6, 'UTC') CODEC(Delta, ZSTD(1)),
    digest UInt64 MATERIALIZED sipHash64(line) CODEC(NONE)
)
ENGINE = ReplacingMergeTree
PRIMARY KEY (kind, id)
ORDER BY (kind, id, system, time, digest)
SETTINGS index_granularity = 256, min_compress_block_size = 16384, max_compress_block_size = 65536,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS _rejects (
    system String,
    origin String,
    cause String,
    bytes String CODEC(ZSTD(1)),
    received_at DateTime64(6, 'UTC') DEFAULT now64(6),
    digest UInt64 MATERIALIZED sipHash64(bytes)
)
ENGINE = ReplacingMergeTree
ORDER BY (system, origin, digest)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- One row per attempt, replaced whole. version is the fold's revision * 2^32 + the entity's number of distinct events,
-- so the writer that saw the most wins. A stage ends where the next one starts, and the last one at end_time.
CREATE TABLE IF NOT EXISTS _attempts (
    system LowCardinality(String),
    kind LowCardinality(String),
    id String,
    attempt UInt32,
    version UInt64,
    name String,
    pool LowCardinality(String),
    group_id String,
    host String,
    slots UInt32,
    state LowCardinality(String),
    outcome LowCardinality(String),
    reason String,
    start_time DateTime64(6, 'UTC'),
    end_time Nullable(DateTime64(6, 'UTC')),
    approximate Bool,
    flags Array(LowCardinality(String)),
    deadline Nullable(DateTime64(6, 'UTC')),
    needs Array(String),
    parent String,
    runs_as Tuple(system String, id String, attempt Nullable(UInt32)),
    url String,
    attrs Map(LowCardinality(String), String),
    stage_names Array(LowCardinality(String)),
    stage_steps Array(LowCardinality(String)),
    stage_starts Array(DateTime64(6, 'UTC')),
    folded_at DateTime64(6, 'UTC') DEFAULT now64(6),
    there_until DateTime64(6, 'UTC') MATERIALIZED ifNull(end_time, toDateTime64('2200-01-01', 6, 'UTC')),
    -- The stages summed, for reports over millions of rows: an entry for each stage that the attempt entered, then its
    -- total. A fate is 0 if it has left the stage, 1 if it is still in it, and 2 if close-lost ended it there. The
    -- sums leave out the time since open_since_us, which is 0 once the attempt has ended.
    stage_us Array(Int64) MATERIALIZED arrayPopFront(arrayDifference(arrayMap(
        time -> toUnixTimestamp64Micro(time), arrayPushBack(stage_starts, ifNull(end_time, stage_starts[-1]))
    ))),
    sum_stages Array(Enum8(
        'blocked' = 1, 'queued' = 2, 'provisioning' = 3, 'starting' = 4, 'booting' = 5, 'running' = 6, 'suspended' = 7,
        'finishing' = 8, 'killing' = 9, 'stopping' = 10, 'down' = 11, 'total' = 12
    )) MATERIALIZED if(empty(stage_names), [], arrayPushBack(arrayDistinct(CAST(stage_names AS Array(String))), 'total')),
    sum_us Array(Int64) MATERIALIZED arrayMap(
        stage -> arraySum((us, other) -> if(stage = 'total' OR stage = other, us, 0), stage_us, stage_names), sum_stages
    ),
    sum_fates Array(UInt8) MATERIALIZED arrayMap(
        stage -> multiIf(stage != 'total' AND stage != stage_names[-1], 0, end_time IS NULL, 1, has(flags, 'lost'), 2, 0),
        sum_stages
    ),
    open_since_us Int64 MATERIALIZED if(end_time IS NULL, toUnixTimestamp64Micro(stage_starts[-1]), 0),
    INDEX by_there_until there_until TYPE minmax GRANULARITY 1,
    INDEX by_folded_at folded_at TYPE minmax GRANULARITY 16
)
ENGINE = ReplacingMergeTree(version)
PRIMARY KEY (kind, id)
ORDER BY (kind, id, system, attempt)
SETTINGS index_granularity = 256, min_compress_block_size = 16384,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The attempts whose spans the OTLP receiver has accepted. Losing a row only sends them again.
CREATE TABLE IF NOT EXISTS _exported (
    system LowCardinality(String),
    kind LowCardinality(String),
    id String,
    attempt UInt32
)
ENGINE = ReplacingMergeTree
ORDER BY (kind, id, system, attempt)
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Entities past half of the limit on a history's size. Only their new events are checked against that limit.
CREATE TABLE IF NOT EXISTS _large_entities (
    system String,
    kind String,
    id String
)
ENGINE = ReplacingMergeTree
ORDER BY (kind, id, system)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Each system's first and newest event in each hour. Unlike a count, these do not change when an event is repeated.
CREATE TABLE IF NOT EXISTS _activity (
    system String,
    hour DateTime('UTC'),
    first SimpleAggregateFunction(min, DateTime64(6, 'UTC')),
    newest SimpleAggregateFunction(max, DateTime64(6, 'UTC'))
)
ENGINE = AggregatingMergeTree
ORDER BY (system, hour)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE MATERIALIZED VIEW IF NOT EXISTS _activity_feed TO _activity AS
SELECT system, toStartOfHour(time) AS hour, min(time) AS first, max(time) AS newest
FROM _events
GROUP BY system, hour;
