-- Heavy: it reads the time of every event, and copies the pools' notes.

-- The pools' notes once more, in the order in which answers ask for them. One with attrs.until speaks of the period
-- from time_us to until_us, which is 0 for the others.
CREATE TABLE IF NOT EXISTS _notes (
    line String CODEC(ZSTD(1)),
    system LowCardinality(String) MATERIALIZED JSONExtractString(line, 'system'),
    id LowCardinality(String) MATERIALIZED JSONExtractString(line, 'id'),
    note LowCardinality(String) MATERIALIZED JSONExtractString(line, 'note'),
    value Float64 MATERIALIZED JSONExtractFloat(line, 'value'),
    seq Int64 MATERIALIZED JSONExtractInt(line, 'seq'),
    time DateTime64(6, 'UTC') MATERIALIZED parseDateTime64BestEffort(JSONExtractString(line, 'time'), 6, 'UTC') CODEC(Delta, ZSTD(1)),
    day Date MATERIALIZED toDate(time),
    until_us Int64 MATERIALIZED toUnixTimestamp64Micro(
        parseDateTime64BestEffortOrZero(JSONExtractString(line, 'attrs', 'until'), 6, 'UTC')
    ) CODEC(Delta, ZSTD(1)),
    has_period Bool MATERIALIZED until_us >= toUnixTimestamp64Micro(time),
    digest UInt64 MATERIALIZED sipHash64(line) CODEC(NONE),
    INDEX by_times (time, until_us) TYPE minmax GRANULARITY 1,
    PROJECTION days (SELECT note, has_period, system, id, day, min(time), max(time) GROUP BY note, has_period, system, id, day)
)
ENGINE = ReplacingMergeTree
PRIMARY KEY (note, has_period, day, system, id, time)
ORDER BY (note, has_period, day, system, id, time, digest)
SETTINGS index_granularity = 512, deduplicate_merge_projection_mode = 'rebuild',
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The periods of the notes covered and partial. A watcher states one at each poll, and each of those lengthens the row
-- that it touches. Rows may still overlap, as when notes come out of order.
CREATE TABLE IF NOT EXISTS _stated_periods (
    system String,
    pool String,
    note String,
    time_us Int64,
    until_us Int64
)
ENGINE = ReplacingMergeTree(until_us)
ORDER BY (system, pool, note, time_us)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE MATERIALIZED VIEW IF NOT EXISTS _stated_periods_feed TO _stated_periods AS
SELECT system, pool, note, if(known.until_us >= new.time_us, known.time_us, new.time_us) AS time_us, new.end_us AS until_us
FROM (
    SELECT system, pool, note, time_us, end_us
    FROM (
        SELECT
            toString(system) AS system, toString(id) AS pool, toString(note) AS note,
            arraySort(groupArray(toUnixTimestamp64Micro(time))) AS starts, arraySort(groupArray(until_us)) AS ends
        FROM _notes
        WHERE has_period AND note IN ('covered', 'partial')
        GROUP BY system, pool, note
    )
    -- With starts and ends each in order, there is a gap wherever a start comes after the end before it.
    ARRAY JOIN
        arrayFilter((start, before) -> start > before, starts, arrayShiftRight(ends, 1)) AS time_us,
        arrayFilter((end, after) -> end < after, ends, arrayShiftLeft(starts, 1, 9000000000000000)) AS end_us
) AS new
ASOF LEFT JOIN (SELECT * FROM _stated_periods FINAL) AS known USING (system, pool, note, time_us);

CREATE MATERIALIZED VIEW IF NOT EXISTS _notes_feed TO _notes AS
SELECT line FROM _events WHERE kind = 'pool';

INSERT INTO _notes (line) SELECT line FROM _events WHERE kind = 'pool';

-- For the newest event before an instant, and for the few events that are stamped in the future.
ALTER TABLE _events MODIFY SETTING deduplicate_merge_projection_mode = 'rebuild';

ALTER TABLE _events
    ADD PROJECTION IF NOT EXISTS in_time_order (SELECT system, time ORDER BY time),
    ADD INDEX IF NOT EXISTS by_time time TYPE minmax GRANULARITY 16;

ALTER TABLE _events MATERIALIZE PROJECTION in_time_order, MATERIALIZE INDEX by_time;

-- For each system's first and newest event, where the instant that is asked about lies after all of them.
ALTER TABLE _activity MODIFY SETTING deduplicate_merge_projection_mode = 'rebuild';

ALTER TABLE _activity ADD PROJECTION IF NOT EXISTS extremes (SELECT system, min(first), max(newest) GROUP BY system);

ALTER TABLE _activity MATERIALIZE PROJECTION extremes;
