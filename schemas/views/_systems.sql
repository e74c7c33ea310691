-- How far each system was known, going by the events up to at. Nothing is measured past now. Times are in microseconds,
-- and docs/coverage.md gives the rules.
--
-- as_of_us is the later of its newest event and the end of what it has stated. horizon_us is what open stages are
-- measured to, and end_us where a period with no end of its own ends. covered holds (pool, from_us, to_us), where the
-- pool * is the whole system. A period that reaches the horizon has no end there. Before pruned_us nothing is covered,
-- whatever covered says: that is the end of the latest pruning whose archive has not been imported, or 0.
CREATE OR REPLACE VIEW _systems AS
WITH
    toUnixTimestamp64Micro(toDateTime64({at:String}, 6, 'UTC')) AS at_us,
    least(toUnixTimestamp64Micro(toDateTime64({now:String}, 6, 'UTC')), at_us) AS now_us,
    (SELECT max(newest) FROM _activity) > {at:String} AS any_later,
    (
        SELECT groupArray((system, first_us, heard_us, hides_events, stated_us, periods))
        FROM (
            SELECT
                system, min(first_us) AS first_us, max(heard_us) AS heard_us, max(hides_events) AS hides_events,
                max(stated_us) AS stated_us, groupArrayArray(periods) AS periods
            FROM (
                -- _activity has only the first and the newest event of each hour.
                SELECT
                    toString(system) AS system, toUnixTimestamp64Micro(first) AS first_us,
                    toUnixTimestamp64Micro(if(hides_events, first, newest)) AS heard_us, newest > {at:String} AS hides_events,
                    toInt64(0) AS stated_us, [] AS periods
                FROM (
                    SELECT * FROM (SELECT system, min(first) AS first, max(newest) AS newest FROM _activity GROUP BY system) WHERE NOT any_later
                    UNION ALL
                    SELECT system, first, newest FROM _activity WHERE any_later AND first <= {at:String}
                )
                UNION ALL
                -- With starts and ends each in order, there is a gap wherever a start comes after the end before it.
                SELECT system, at_us, toInt64(0), false, stated_us, arrayMap(
                    (from_us, to_us) -> (pool, from_us, to_us),
                    arrayFilter((start, before) -> start > before, starts, arrayShiftRight(ends, 1)),
                    arrayFilter((end, after) -> end < after, ends, arrayShiftLeft(starts, 1, 9000000000000000))
                )
                FROM (
                    SELECT
                        system, pool, max(until_us) AS stated_us, arraySort(groupArrayIf(time_us, note = 'covered')) AS starts,
                        arraySort(groupArrayIf(until_us, note = 'covered')) AS ends
                    FROM _stated_periods
                    WHERE time_us <= at_us
                    GROUP BY system, pool
                )
            )
            GROUP BY system
        )
    ) AS found,
    (
        -- The note restored of a pruning that this store never had means that it holds the archive without the rest.
        SELECT maxMap(map(system, greatest(
            arrayMax(one -> if(has(restored, one), 0, one.2), pruned),
            if(arrayMax(restored) > arrayMax(pruned), arrayMax(restored).2, 0)
        )))
        FROM (
            SELECT
                toString(system) AS system, groupArrayIf((value, until_us), note = 'pruned') AS pruned,
                groupArrayIf((value, until_us), note = 'restored') AS restored
            FROM _pool_notes
            WHERE note IN ('pruned', 'restored') AND pool = '*'
            GROUP BY system
        )
    ) AS pruned_until_us,
    -- Only where the instant falls among one hour's events does it take that hour's events to find the newest.
    arrayExists(row -> row.4 AND row.5 < at_us, found) AS look_closer
SELECT
    system, first_us, as_of_us, horizon_us, if(as_of_us < now_us - 86400000000, as_of_us, horizon_us) AS end_us,
    -- Where hooks feed a system as well as a watcher, it is live. Its last poll then holds for up to five minutes.
    if(stated_us = 0, [('*', first_us, 9000000000000000)], arrayMap(
        period -> (period.1, period.2, if(period.3 >= horizon_us - 300000000 * is_live, 9000000000000000, period.3)), periods
    )) AS covered,
    pruned_until_us[system] AS pruned_us
FROM (
    SELECT
        row.1 AS system, row.2 AS first_us, row.5 AS stated_us, row.6 AS periods,
        greatest(row.3, newest_us[system]) > stated_us AS is_live,
        least(greatest(row.3, newest_us[system], least(stated_us, now_us)), at_us) AS as_of_us,
        least(if(is_live, at_us, stated_us), now_us) AS horizon_us
    FROM (
        SELECT maxMap(map(toString(system), toUnixTimestamp64Micro(time))) AS newest_us
        FROM _events
        WHERE look_closer AND time BETWEEN toStartOfHour(toDateTime64({at:String}, 6, 'UTC')) AND {at:String}
    )
    ARRAY JOIN found AS row
);
