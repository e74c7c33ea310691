-- Heavy: it copies every attempt, which needs room for a second table until the next file drops the first.

-- A consumer of an earlier version that was left running fails here, and acknowledges nothing.
ALTER TABLE _attempts ADD CONSTRAINT IF NOT EXISTS upgrade_lifecycle_to_write CHECK version = 0;

-- One row per attempt, replaced whole. version is the fold's revision * 2^32 + the entity's number of distinct events,
-- so the writer that saw the most wins. A stage ends where the next one starts, and the last one at end_time.
--
-- day is that of the attempt's start, in any of its views, so that a question about a period reads only its days. A late
-- event can move the start. So each other day on which the attempt changed state gets a row with no state, which
-- replaces whatever an earlier fold put there.
CREATE TABLE IF NOT EXISTS _attempts_by_day (
    system LowCardinality(String),
    kind LowCardinality(String),
    id String,
    attempt UInt32,
    day Date,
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
    -- What the fold gave from since to until, where a later event changed its view of that time. It is empty for nearly
    -- all rows. An entry's stages are the row's first `kept` stages, then its own.
    earlier Array(Tuple(
        since DateTime64(6, 'UTC'), until DateTime64(6, 'UTC'), state String, outcome String, reason String,
        start_time DateTime64(6, 'UTC'), end_time Nullable(DateTime64(6, 'UTC')), approximate Bool, flags Array(String),
        kept UInt32, stage_names Array(String), stage_steps Array(String), stage_starts Array(DateTime64(6, 'UTC'))
    )),
    folded_at DateTime64(6, 'UTC') DEFAULT now64(6),
    waits_in LowCardinality(String) MATERIALIZED attrs['waits_in'],
    there_until DateTime64(6, 'UTC') MATERIALIZED if(state = '', toDateTime64(0, 6, 'UTC'), ifNull(end_time, toDateTime64('2200-01-01', 6, 'UTC'))),
    -- The stages summed, for reports over millions of rows: an entry for each stage that the attempt entered, then its
    -- total. A fate is 0 if it has left the stage, 1 if it is still in it, and 2 if it ended there at an unknown time.
    -- The sums leave out the time since open_since_us, which is 0 once the attempt has ended.
    stage_us Array(Int64) MATERIALIZED arrayPopFront(arrayDifference(arrayMap(
        time -> toUnixTimestamp64Micro(time), arrayPushBack(stage_starts, ifNull(end_time, stage_starts[-1]))
    ))),
    sum_stages Array(Enum8(
        'blocked' = 1, 'queued' = 2, 'provisioning' = 3, 'starting' = 4, 'booting' = 5, 'running' = 6, 'suspended' = 7,
        'finishing' = 8, 'killing' = 9, 'stopping' = 10, 'down' = 11, 'total' = 12
    )) MATERIALIZED if(empty(stage_names), [], arrayPushBack(arrayDistinct(CAST(stage_names AS Array(String))), 'total')),
    -- In one pass over the stages, of which there are eleven kinds.
    sum_us Array(Int64) MATERIALIZED if(empty(stage_names), [], arrayPushBack(
        arraySlice(arrayReduce('sumResample(1, 12, 1)', stage_us, arrayEnumerateDense(stage_names)), 1, length(sum_stages) - 1),
        arraySum(stage_us)
    )),
    sum_fates Array(UInt8) MATERIALIZED arrayMap(
        stage -> multiIf(
            stage != 'total' AND stage != stage_names[-1], 0, end_time IS NULL, 1,
            has(flags, 'lost') OR has(flags, 'end_unknown'), 2, 0
        ),
        sum_stages
    ),
    open_since_us Int64 MATERIALIZED if(end_time IS NULL, toUnixTimestamp64Micro(stage_starts[-1]), 0),
    -- When it began in any of its views, and until when it has earlier ones.
    first_time DateTime64(6, 'UTC') MATERIALIZED arrayMin(arrayPushBack(earlier.start_time, start_time)),
    revised_until DateTime64(6, 'UTC') MATERIALIZED arrayMax(earlier.until),
    has_carrier Bool MATERIALIZED runs_as.id != '',
    INDEX by_there_until there_until TYPE minmax GRANULARITY 1,
    INDEX by_extremes (folded_at, revised_until, has_carrier) TYPE minmax GRANULARITY 16,
    INDEX by_names (group_id, host, parent, flags) TYPE bloom_filter(0.001) GRANULARITY 16,
    -- These sum up all versions of the rows, so what they show must be confirmed.
    PROJECTION first_of_pool (
        SELECT kind, system, pool, waits_in, state, min((first_time, stage_names[1] = 'booting' AND revised_until = 0, id))
        GROUP BY kind, system, pool, waits_in, state
    ),
    PROJECTION machines (
        SELECT kind, day, system, pool, if(kind = 'worker', id, host), count() GROUP BY kind, day, system, pool, if(kind = 'worker', id, host)
    )
)
ENGINE = ReplacingMergeTree(version)
PRIMARY KEY (kind, day, id)
ORDER BY (kind, day, id, system, attempt)
SETTINGS index_granularity = 512, max_compress_block_size = 65536, deduplicate_merge_projection_mode = 'rebuild',
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- lifecycle runs this a page at a time.
INSERT INTO _attempts_by_day (
    day, system, kind, id, attempt, version, name, pool, group_id, host, slots, state, outcome, reason, start_time, end_time,
    approximate, flags, deadline, needs, parent, runs_as, url, attrs, stage_names, stage_steps, stage_starts, earlier, folded_at
)
SELECT
    toDate(arrayMin(arrayPushBack(earlier.start_time, start_time))), system, kind, id, attempt, version, name, pool, group_id,
    host, slots, state, outcome, reason, start_time, end_time, approximate, flags, deadline, needs, parent, runs_as, url, attrs,
    stage_names, stage_steps, stage_starts, earlier, folded_at
FROM _attempts FINAL;
