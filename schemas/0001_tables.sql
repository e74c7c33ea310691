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
    encoded String EPHEMERAL '',
    bytes String DEFAULT base64Decode(encoded) CODEC(ZSTD(1)),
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
        toUnixTimestamp64Micro, arrayPushBack(stage_starts, ifNull(end_time, stage_starts[-1]))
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

-- The attempts whose spans a collector has accepted. Losing a row only sends them again.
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

CREATE VIEW IF NOT EXISTS events AS
SELECT
    time,
    system,
    kind,
    id,
    JSONExtract(line, 'attempt', 'UInt32') AS attempt,
    JSONExtractString(line, 'state') AS state,
    JSONExtractString(line, 'step') AS step,
    JSONExtractInt(line, 'seq') AS seq,
    JSONExtract(line, 'approximate', 'Bool') AS approximate,
    JSONExtractString(line, 'outcome') AS outcome,
    JSONExtractString(line, 'reason') AS reason,
    JSONExtractString(line, 'name') AS name,
    JSONExtractString(line, 'pool') AS pool,
    JSONExtractString(line, 'group_id') AS group_id,
    JSONExtractString(line, 'host') AS host,
    JSONExtractString(line, 'url') AS url,
    JSONExtract(line, 'slots', 'Nullable(UInt32)') AS slots,
    parseDateTime64BestEffortOrNull(JSONExtractString(line, 'deadline'), 6, 'UTC') AS deadline,
    JSONExtract(line, 'needs', 'Array(String)') AS needs,
    JSONExtractString(line, 'parent') AS parent,
    JSONExtract(line, 'runs_as', 'Tuple(system String, id String, attempt Nullable(UInt32))') AS runs_as,
    JSONExtractString(line, 'source') AS source,
    JSONExtract(line, 'attrs', 'Map(String, String)') AS attrs,
    JSONExtractString(line, 'note') AS note,
    JSONExtract(line, 'value', 'Nullable(Float64)') AS value,
    JSONExtract(line, 'v', 'UInt8') AS v,
    line
FROM _events FINAL;

CREATE VIEW IF NOT EXISTS rejects AS
SELECT system, origin, cause, bytes, received_at FROM _rejects FINAL;

-- attempts, with each attempt's stages as arrays.
CREATE VIEW IF NOT EXISTS _attempts_with_stages AS
SELECT
    system, kind, id, attempt, name, pool, group_id, host, slots, state, outcome, reason, start_time, end_time,
    (toUnixTimestamp64Micro(end_time) - toUnixTimestamp64Micro(start_time)) / 1e6 AS seconds,
    approximate, flags, deadline, needs, parent, runs_as, url, attrs,
    lower(hex(substring(SHA256(concat(system, char(0), kind, char(0), id)), 1, 16))) AS trace_id,
    stage_names, stage_steps, stage_starts,
    arrayPopFront(arrayPushBack(stage_starts, end_time)) AS stage_ends
FROM _attempts FINAL;

CREATE VIEW IF NOT EXISTS attempts AS
SELECT * EXCEPT (stage_names, stage_steps, stage_starts, stage_ends) FROM _attempts_with_stages;

CREATE VIEW IF NOT EXISTS stages AS
SELECT
    system, kind, id, attempt, position, stage, step, entered AS start_time, left_at AS end_time,
    (toUnixTimestamp64Micro(left_at) - toUnixTimestamp64Micro(entered)) / 1e6 AS seconds,
    name, pool, group_id, host, slots, state, outcome, reason, approximate, flags, deadline, needs, parent, runs_as,
    url, attrs, trace_id
FROM _attempts_with_stages
ARRAY JOIN
    arrayEnumerate(stage_names) AS position, stage_names AS stage, stage_steps AS step,
    stage_starts AS entered, stage_ends AS left_at;

-- The attempts of one kind that were there at some time from since to until, both included. An empty system or pool
-- means any. Its cost follows their number and not the table's: any version of a row can make its id a candidate, which
-- needs no FINAL, and only the candidates are then read whole.
CREATE VIEW IF NOT EXISTS _attempts_during AS
SELECT * FROM _attempts_with_stages
WHERE kind = {kind:String}
    AND id IN (
        SELECT id FROM _attempts
        WHERE kind = {kind:String}
            AND there_until >= {since:DateTime64(6, 'UTC')} AND start_time <= {until:DateTime64(6, 'UTC')}
            AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
    )
    AND (end_time IS NULL OR end_time >= {since:DateTime64(6, 'UTC')}) AND start_time <= {until:DateTime64(6, 'UTC')}
    AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String});

-- The attempts of some kinds that were there at an instant, with their stage and step then. entered is when they came
-- into that stage, whatever its steps, and came when they began or last came back. A stage holds its start and not its
-- end, and a worker that is down is not there.
CREATE VIEW IF NOT EXISTS _attempts_at AS
WITH arrayLastIndex(start -> start <= {at:DateTime64(6, 'UTC')}, stage_starts) AS position
SELECT
    system, kind, id, attempt, name, pool, group_id, host, slots, deadline, parent, attrs,
    stage_names[position] AS stage,
    stage_steps[position] AS step,
    stage_starts[arrayLastIndex(other -> other != stage, arraySlice(stage_names, 1, position)) + 1] AS entered,
    dateDiff('microsecond', entered, {at:DateTime64(6, 'UTC')}) / 1e6 AS age,
    stage_starts[arrayLastIndex(other -> other = 'down', arraySlice(stage_names, 1, position)) + 1] AS came
FROM _attempts FINAL
WHERE (kind, id) IN (
        SELECT kind, id FROM _attempts
        WHERE kind IN {kinds:Array(String)}
            AND there_until > {at:DateTime64(6, 'UTC')} AND start_time <= {at:DateTime64(6, 'UTC')}
            AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
    )
    AND there_until > {at:DateTime64(6, 'UTC')} AND position > 0 AND stage != 'down'
    AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String});

-- The pools' notes max_slots and reported_pending. A note can come out twice, and the highest turn is the latest.
CREATE VIEW IF NOT EXISTS _pool_figures AS
SELECT
    system, id AS pool, time, JSONExtractString(line, 'note') AS note, JSONExtractFloat(line, 'value') AS value,
    (time, JSONExtractInt(line, 'seq'), line) AS turn
FROM _events
WHERE kind = 'pool' AND note IN ('max_slots', 'reported_pending')
    AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR id = {pool:String});

-- The part of a period that each system's events speak for, in microseconds. It begins no earlier than the first of
-- them. An until in the year 2200 states no end: then it is now, or the newest event of a system silent for a day.
CREATE VIEW IF NOT EXISTS _periods AS
SELECT
    system,
    toUnixTimestamp64Micro(greatest(min(first), {since:DateTime64(6, 'UTC')})) AS from_us,
    toUnixTimestamp64Micro(multiIf(
        {until:DateTime64(6, 'UTC')} < '2200-01-01', {until:DateTime64(6, 'UTC')},
        max(newest) < {now:DateTime64(6, 'UTC')} - INTERVAL 1 DAY, max(newest),
        {now:DateTime64(6, 'UTC')}
    )) AS to_us
FROM _activity
WHERE {system:String} = '' OR system = {system:String}
GROUP BY system
HAVING from_us < to_us;

-- Each pool's slots over a period, which is as in _periods: one row for each spell in which nothing changed. A stage
-- adds its slots when it begins and takes them away when it ends, and running sums give the state in between.
-- Where a pool has had neither a worker nor a max_slots, only busy and queued are known.
CREATE VIEW IF NOT EXISTS _pool_spells AS
WITH
    9000000000000000 AS never_us,
    job_spans AS (
        SELECT
            system, pool, stage, slots, if(stage = 'queued', '', host) AS worker,
            toUnixTimestamp64Micro(entered) AS start_us,
            least(
                ifNull(toUnixTimestamp64Micro(left_at), never_us),
                if(stage = 'queued', ifNull(toUnixTimestamp64Micro(deadline), never_us), never_us)
            ) AS end_us
        FROM _attempts_during(
            kind = 'job', system = {system:String}, pool = {pool:String},
            since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}
        )
        ARRAY JOIN
            stage_names AS stage, stage_starts AS entered, stage_ends AS left_at, arrayEnumerate(stage_names) AS position
        -- A job that is killed while it waits never had a slot.
        WHERE stage != 'blocked' AND (stage != 'killing' OR
            arrayLast(other -> other != 'killing', arraySlice(stage_names, 1, position)) NOT IN ('blocked', 'queued'))
    ),
    -- When a job on a known worker counts: before the worker was first heard of, and while it runs.
    host_lives AS (
        SELECT
            system, id AS worker,
            arraySort(arrayPushFront(
                groupArrayArray(arrayFilter(
                    (life, stage) -> stage = 'running' AND life.2 > toUnixTimestamp64Micro({since:DateTime64(6, 'UTC')}),
                    arrayMap(
                        (entered, left_at) -> (toUnixTimestamp64Micro(entered), ifNull(toUnixTimestamp64Micro(left_at), never_us)),
                        stage_starts, stage_ends
                    ),
                    stage_names
                )),
                (toInt64(0), toUnixTimestamp64Micro(min(start_time)))
            )) AS lives
        FROM _attempts_with_stages
        WHERE kind = 'worker' AND id IN (
            SELECT host FROM _attempts
            WHERE kind = 'job' AND host != ''
                AND there_until >= {since:DateTime64(6, 'UTC')} AND start_time <= {until:DateTime64(6, 'UTC')}
                AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
        )
        GROUP BY system, id
    ),
    -- Two attempts of a worker can overlap, so each life is cut to begin after those before it.
    host_spans AS (
        SELECT system, worker, greatest(life.1, covered_us) AS up_us, life.2 AS down_us, true AS known
        FROM host_lives
        ARRAY JOIN
            lives AS life,
            arrayPopBack(arrayPushFront(arrayReduceInRanges(
                'max', arrayMap(position -> (1, position), arrayEnumerate(lives)), lives.2
            ), 0)) AS covered_us
    ),
    changes AS (
        WITH greatest(start_us, up_us) AS counted_from_us, if(known, least(end_us, down_us), end_us) AS counted_to_us
        SELECT
            system, pool, change.1 AS change_us, if(stage = 'queued', 'queued', 'held') AS what,
            change.2 * toInt64(if(stage = 'queued', 1, slots)) AS delta, NULL AS figure
        FROM (SELECT * FROM job_spans LEFT JOIN host_spans USING (system, worker)) AS joined
        ARRAY JOIN if(counted_from_us < counted_to_us, [(counted_from_us, 1), (counted_to_us, -1)], []) AS change
        UNION ALL
        SELECT system, pool, change.1, stage, change.2 * toInt64(slots), NULL
        FROM _attempts_during(
            kind = 'worker', system = {system:String}, pool = {pool:String},
            since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}
        )
        ARRAY JOIN stage_names AS stage, stage_starts AS entered, stage_ends AS left_at
        ARRAY JOIN [(toUnixTimestamp64Micro(entered), 1), (ifNull(toUnixTimestamp64Micro(left_at), never_us), -1)] AS change
        UNION ALL
        SELECT system, pool, toUnixTimestamp64Micro(min(start_time)), 'first_worker', 1, NULL
        FROM _attempts FINAL
        WHERE kind = 'worker'
            AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
        GROUP BY system, pool
        UNION ALL
        SELECT system, pool, toUnixTimestamp64Micro(time), 'max_slots', 0, argMax(value, turn)
        FROM _pool_figures(system = {system:String}, pool = {pool:String})
        WHERE note = 'max_slots'
        GROUP BY system, pool, time
    ),
    -- What came before the period happens at its start, where every pool has a moment.
    moments AS (
        WITH arrayJoin([true, false]) AS real
        SELECT
            system, pool, to_us, if(real, greatest(change_us, from_us), from_us) AS time_us,
            sumIf(delta, real AND what = 'queued') AS more_queued,
            sumIf(delta, real AND what = 'held') AS more_held,
            sumIf(delta, real AND what = 'booting') AS more_booting,
            sumIf(delta, real AND what = 'running') AS more_running,
            sumIf(delta, real AND what = 'stopping') AS more_stopping,
            sumIf(delta, real AND what = 'first_worker') AS first_worker,
            argMaxIf(figure, change_us, real) AS new_max_slots
        FROM changes
        JOIN _periods(
            system = {system:String}, since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')},
            now = {now:DateTime64(6, 'UTC')}
        ) AS periods USING (system)
        WHERE change_us < to_us
        GROUP BY system, pool, to_us, time_us
    ),
    sums AS (
        SELECT
            system, pool, time_us, leadInFrame(time_us, 1, to_us) OVER ahead AS next_us,
            sum(more_queued) OVER so_far AS queued, sum(more_held) OVER so_far AS held,
            sum(more_booting) OVER so_far AS workers_booting, sum(more_running) OVER so_far AS workers_running,
            sum(more_stopping) OVER so_far AS workers_stopping, sum(first_worker) OVER so_far > 0 AS has_workers,
            anyLast(new_max_slots) OVER so_far AS max_slots
        FROM moments
        WINDOW
            so_far AS (PARTITION BY system, pool ORDER BY time_us ROWS UNBOUNDED PRECEDING),
            ahead AS (PARTITION BY system, pool ORDER BY time_us ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING)
    ),
    if(has_workers, toFloat64(workers_running), max_slots) AS running
SELECT
    system, pool, time_us, next_us, queued, held, has_workers, max_slots,
    if(running IS NULL, NULL, workers_booting) AS booting,
    least(toFloat64(held), ifNull(running, inf)) AS busy,
    running - busy AS idle,
    if(running IS NULL, NULL, workers_stopping) AS stopping
FROM sums;

-- The pools in which some job or worker of a period has this name, group and attrs. It is empty if none is asked for.
CREATE VIEW IF NOT EXISTS _pools_with AS
SELECT DISTINCT system, pool FROM _attempts_with_stages
WHERE ({name:String} != '' OR {group_id:String} != '' OR notEmpty({attr_keys:Array(String)}))
    AND (kind, id) IN (
        SELECT kind, id FROM _attempts
        WHERE ({name:String} != '' OR {group_id:String} != '' OR notEmpty({attr_keys:Array(String)}))
            AND kind IN ('job', 'worker') AND there_until > {since:DateTime64(6, 'UTC')}
    )
    AND (end_time IS NULL OR end_time > {since:DateTime64(6, 'UTC')}) AND start_time < {until:DateTime64(6, 'UTC')}
    AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
    AND arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)};
