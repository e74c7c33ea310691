-- Each pool's max_slots from each time on at which it may change, once one is known. It is right from since to until.
-- docs/coverage.md gives the rules for sizes that are stated for a period.
CREATE OR REPLACE VIEW _pool_sizes AS
WITH
    notes AS (
        SELECT
            system, pool,
            arraySort(groupArrayIf((turn, time_us, value), until_us < time_us)) AS plain,
            -- (when it was stated, start, end, size)
            arraySort(groupArrayIf((
                parseDateTime64BestEffortOrZero(JSONExtractString(line, 'attrs', 'stated_at'), 6), time_us, until_us, value
            ), until_us >= time_us)) AS dated
        FROM _standing_notes(
            notes = ['max_slots'], system = {system:String}, pool = {pool:String}, since = {since:String}, until = {until:String}
        )
        WHERE time <= {at:String}
        GROUP BY system, pool
    ),
    pools AS (
        SELECT system, pool, plain, dated, arrayFilter(period -> (period.1 = '*' OR period.1 = pool), covered) AS periods
        FROM notes JOIN _systems(at = {at:String}, now = {now:String}) AS systems USING (system)
    ),
    -- A mark is (time, 0 for a note with no period and else 1, its place among those, its size).
    marks AS (
        SELECT
            system, pool, dated, arraySort(size -> (size.3, size), dated) AS by_end,
            -- (start, size, the end of the covered period before it)
            arrayMap(size -> (
                size.2, size.4, arrayMax(period -> if(period.2 < size.2, period.3, 0), periods)
            ), arrayReverseSort(size -> (-size.2, size), dated)) AS by_start,
            arraySort(arrayConcat(
                arrayMap((note, place) -> (note.2, 0, place, note.3), plain, arrayEnumerate(plain)),
                arrayMap(time_us -> (time_us, 1, 0, 0.), if(empty(dated), [], arrayConcat([0], dated.2, dated.3, periods.3)))
            )) AS all_marks
        FROM pools
    )
SELECT
    system, pool, time_us,
    argMax(multiIf(
        holding.2 > 0, holding.4,
        next.1 > 0 AND time_us >= next.3, next.2,
        last_plain.2 = 0 AND last_plain.1 > past.2, last_plain.4,
        past.2 > 0, past.4,
        NULL
    ), turn) AS max_slots
FROM (
    SELECT
        system, pool, mark.1 AS time_us, turn, last_plain,
        arrayLast(size -> size.2 <= time_us AND time_us < size.3, dated) AS holding,
        arrayFirst(size -> size.1 > time_us, by_start) AS next,
        arrayLast(size -> size.3 <= time_us, by_end) AS past
    FROM marks
    ARRAY JOIN all_marks AS mark, arrayEnumerate(all_marks) AS turn, arrayFill(one -> one.2 = 0, all_marks) AS last_plain
)
GROUP BY system, pool, time_us
HAVING max_slots IS NOT NULL;
