-- The pools that share a host with others, so that their free slots may be taken by another pool's jobs. The evidence
-- is a host with jobs or workers in two pools, or a note shares_hosts, from a week before the period to a week after.
-- A period that begins after a system's horizon asks about that horizon.
CREATE OR REPLACE VIEW _shared_hosts AS
WITH
    least(toDateTime64({since:String}, 6, 'UTC'), toDateTime64({at:String}, 6, 'UTC')) AS since,
    least(toDateTime64({until:String}, 6, 'UTC') + INTERVAL 7 DAY, toDateTime64({at:String}, 6, 'UTC')) AS until,
    (
        SELECT CAST(groupArray((system, least(toUnixTimestamp64Micro(since), horizon_us) - 7 * 86400000000)) AS Map(String, Int64))
        FROM _systems(at = {at:String}, now = {at:String})
        WHERE ({system:String} = '' OR system = {system:String})
    ) AS since_us,
    -- A system whose records ended long before must not make the others' history be read from there on.
    toDate(greatest(fromUnixTimestamp64Micro(arrayMax(mapValues(since_us)), 'UTC'), toDateTime64(0, 6, 'UTC'))) AS first_day,
    mapFilter((name, time_us) -> time_us < toUnixTimestamp(toDateTime(first_day, 'UTC')) * 1000000, since_us) AS ended,
    fromUnixTimestamp64Micro(arrayMin(mapValues(ended)), 'UTC') AS ended_since,
    toDate(fromUnixTimestamp64Micro(arrayMax(mapValues(ended)), 'UTC') + INTERVAL 8 DAY) AS ended_day,
    -- Jobs that ran past midnight are spread over all of their day's rows, so the projection gives that day too.
    greatest(first_day, toDate('1970-01-02')) - 1 AS day_before,
    -- Any version of a row may raise a suspicion. As a rule there is none, and nothing more is read.
    (
        SELECT groupArray(machine) FROM (
            SELECT machine FROM (
                SELECT system, pool, if(kind = 'worker', id, host) AS machine FROM _attempts_by_day
                WHERE kind IN ('job', 'worker') AND day BETWEEN day_before AND toDate(until)
                GROUP BY system, pool, machine
                UNION ALL
                SELECT system, pool, if(kind = 'worker', id, host) FROM _attempts_by_day
                WHERE kind IN ('job', 'worker') AND day < day_before AND there_until >= toDateTime64(first_day, 6, 'UTC')
                UNION ALL
                SELECT system, pool, if(kind = 'worker', id, host) FROM _attempts_by_day
                WHERE notEmpty(ended) AND kind IN ('job', 'worker') AND day <= ended_day AND there_until >= ended_since
            )
            WHERE machine != '' AND pool != '' AND ({system:String} = '' OR system = {system:String})
            GROUP BY system, machine
            HAVING min(pool) != max(pool)
        )
    ) AS suspects
SELECT system, pool, arraySort(groupUniqArrayArray(arrayFilter(other -> other != pool, sharing))) AS others
FROM (
    SELECT system, groupUniqArray(toString(pool)) AS sharing
    FROM _attempts_as_of(at = {at:String})
    WHERE notEmpty(suspects) AND pool != '' AND ({system:String} = '' OR system = {system:String})
        AND start_day <= toDate(until) AND (start_day >= first_day OR (start_day, id) IN (
            SELECT day, id FROM _attempts_by_day
            WHERE notEmpty(suspects) AND day < first_day AND there_until >= toDateTime64(first_day, 6, 'UTC')
            UNION ALL
            SELECT day, id FROM _attempts_by_day
            WHERE notEmpty(suspects) AND notEmpty(ended) AND day <= ended_day AND there_until >= ended_since
        ))
        AND ifNull(toUnixTimestamp64Micro(end_time) >= since_us[system], true) AND start_time <= until
        -- A job that still waits has no host yet, whichever it gets later.
        AND (kind = 'worker' OR (kind = 'job' AND host != '' AND NOT hasAll(['blocked', 'queued', 'killing'], stage_names)))
    GROUP BY system, if(kind = 'worker', id, host)
    UNION ALL
    SELECT system, arrayPushFront(splitByChar(',', JSONExtractString(line, 'attrs', 'with')), pool)
    FROM _pool_notes
    WHERE note = 'shares_hosts' AND time <= until AND (until_us = 0 OR until_us >= arrayMin(mapValues(since_us)))
        AND (until_us = 0 OR until_us >= since_us[system]) AND ({system:String} = '' OR system = {system:String})
)
ARRAY JOIN sharing AS pool
WHERE length(sharing) > 1
GROUP BY system, pool;
