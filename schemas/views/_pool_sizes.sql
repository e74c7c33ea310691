-- Each pool's max_slots from each time on at which it may change, once one is known. It is right from since to until.
-- docs/coverage.md gives the rules for sizes that are stated for a period.
CREATE OR REPLACE VIEW _pool_sizes AS
WITH
    notes AS (
        SELECT
            system, pool,
            arraySort(groupArrayIf((turn, time_us, value), until_us < time_us)) AS plain,
            groupArrayIf((
                toUnixTimestamp64Micro(parseDateTime64BestEffortOrZero(JSONExtractString(line, 'attrs', 'stated_at'), 6)),
                time_us, until_us, value
            ), until_us >= time_us) AS dated
        FROM _standing_notes(
            notes = ['max_slots'], system = {system:String}, pool = {pool:String}, since = {since:String}, until = {until:String}
        )
        WHERE time <= {at:String}
        GROUP BY system, pool
    ),
    pools AS (
        -- No size reaches back into pruned time, whose periods are no longer known.
        SELECT system, pool, plain, dated, arrayFilter(
            period -> (period.1 = '*' OR period.1 = pool), if(empty(dated), [], arrayPushBack(covered, ('*', 0, pruned_us)))
        ) AS periods
        FROM notes JOIN _systems(at = {at:String}, now = {now:String}) AS systems USING (system)
    ),
    -- A span is (its order among its like, start, end, size). place numbers the times at which any begins or ends.
    marks AS (
        SELECT system, pool, mark.1 AS mark_us, mark.2 AS what, mark.3 AS span,
            dense_rank() OVER (PARTITION BY system, pool ORDER BY mark_us) AS place
        FROM pools
        ARRAY JOIN arrayConcat(
            arrayMap((note, order) -> (note.2, 'plain', (order, note.2, 0, note.3)), plain, arrayEnumerate(plain)),
            arrayMap(size -> (size.2, 'start', size), dated),
            arrayMap(size -> (size.3, 'end', size), dated),
            arrayMap(period -> (period.2, 'covered', (0, period.2, period.3, 0.)), periods),
            arrayMap(time_us -> (time_us, '', (0, 0, 0, 0.)), if(empty(dated), [], arrayPushFront(periods.3, 0)))
        ) AS mark
    ),
    -- A size with a period is handed to each time within it.
    times AS (
        SELECT
            system, pool, max(mark_us) AS time_us, maxIf(span, what = 'start' AND reached < last_place) AS holding,
            maxIf(span, what = 'start' AND reached = place) AS starting, maxIf((span.3, span), what = 'end') AS ending,
            maxIf(span, what = 'plain') AS stated, maxIf(span.3, what = 'covered') AS covered_to_us
        FROM (SELECT *, max(place) OVER (PARTITION BY system, pool, span, what IN ('start', 'end')) AS last_place FROM marks)
        ARRAY JOIN range(place, greatest(place + 1, last_place * (what = 'start'))) AS reached
        GROUP BY system, pool, reached
    )
SELECT
    system, pool, time_us,
    multiIf(
        holding.2 > 0, holding.4,
        next.2 > 0 AND time_us >= last_covered_us, next.4,
        last_plain.2 > past.2, last_plain.4,
        past.2 > 0, past.4,
        NULL
    ) AS max_slots
FROM (
    SELECT
        system, pool, time_us, holding, max(stated) OVER so_far AS last_plain, (max(ending) OVER so_far).2 AS past,
        max(covered_to_us) OVER so_far AS last_covered_us,
        -- The size that starts next, unless a covered period starts before it.
        argMinIf(starting, time_us, starting.2 > 0 OR covered_to_us > 0) OVER to_come AS next
    FROM times
    WINDOW
        so_far AS (PARTITION BY system, pool ORDER BY time_us ROWS UNBOUNDED PRECEDING),
        to_come AS (PARTITION BY system, pool ORDER BY time_us DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
WHERE max_slots IS NOT NULL;
