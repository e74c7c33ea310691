-- How long do control loops take, and what makes them slower? One row for each loop name, in seconds.
--
-- A gap runs from the end of one pass to the start of the next with the same name and pool. per_worker is the slope of
-- the least-squares line of a pass's time over the workers that were live when it began, and fit is that line's r².
-- Those are the workers of the loop's pool, or of its system if it names none. Where the loops are split or filtered by
-- a key of attrs that workers have too, they are only the workers with the loop's value.
--
-- by: columns, or 'attrs.KEY'.
WITH
    arrayFilter(key -> key LIKE 'attrs.%', {by:Array(String)}) AS by_attrs,
    arrayConcat({attr_keys:Array(String)}, arrayMap(key -> substring(key, 7), by_attrs)) AS asked_keys,
    (
        SELECT groupUniqArrayArray(arrayFilter(key -> mapContains(attrs, key), asked_keys)) FROM attempts
        WHERE kind = 'worker' AND notEmpty(asked_keys) AND start_time <= {at:String} AND ({system:String} = '' OR system = {system:String})
    ) AS worker_keys,
    passes AS (
        SELECT
            system, name, toString(pool) AS scope, start_time,
            toString(arrayMap(key -> attrs[key], worker_keys)) AS traits,
            by AS part,
            end_time IS NULL AS is_open,
            if(sum_fates[-1] = 2 OR empty(stage_names), NULL, seconds) AS length,
            -- One line of passes is not cut by the calendar or the outcome.
            arrayFilter(
                (value, key) -> key NOT IN ('hour', 'day', 'week', 'month', 'weekday', 'hour_of_day', 'outcome'), part, {by:Array(String)}
            ) AS line,
            dateDiff('microsecond', lagInFrame(if(length IS NULL, NULL, end_time)) OVER (
                PARTITION BY system, name, pool, line ORDER BY start_time, id, attempt ROWS 1 PRECEDING
            ), start_time) / 1e6 AS since_last
        FROM _keyed(
            kinds = ['loop'], waiting = false, since = {since:String}, until = {until:String},
            system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
            attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String},
            keys = {by:Array(String)}, tz = {tz:String}, hosts = {host:Array(String)}, outcomes = []
        )
        WHERE start_time < {until:String}
    ),
    -- When the first pass began that has a length. The workers that were gone by then add nothing.
    if(notEmpty(worker_keys), toDateTime64(0, 6, 'UTC'), (
        SELECT ifNull(minOrNull(first_time), toDateTime64('2200-01-01', 6, 'UTC')) FROM _attempts_by_day
        WHERE kind = 'loop' AND there_until >= {since:String} AND state != '' AND (end_time IS NOT NULL OR revised_until != 0)
    )) AS first_pass,
    changes AS (
        SELECT
            system, arrayJoin(arrayDistinct(['', toString(pool)])) AS scope,
            toString(arrayMap(key -> attrs[key], worker_keys)) AS traits,
            assumeNotNull(change.1) AS time, sum(change.2) AS more
        FROM _attempts_as_of(at = {at:String})
        ARRAY JOIN stage_names AS stage, stage_starts AS entered, stage_ends AS left_at
        ARRAY JOIN [(entered, 1), (left_at, -1)] AS change
        WHERE kind = 'worker' AND stage != 'down' AND change.1 IS NOT NULL AND ({system:String} = '' OR system = {system:String})
            AND (start_day, id) IN (
                SELECT day, id FROM _attempts_by_day WHERE kind = 'worker' AND there_until >= first_pass AND first_time < {until:String}
            )
        GROUP BY system, scope, traits, time
        UNION ALL
        -- From a pool's first worker on, the number of its workers is known.
        SELECT system, arrayJoin(arrayDistinct(['', pool])), '[]', fromUnixTimestamp64Micro(first_us, 'UTC'), 0
        FROM _first_workers(system = {system:String}, pool = '', since = '2200-01-01', at = {at:String})
    ),
    fleet AS (
        SELECT
            system, scope, traits, time,
            toNullable(toFloat64(sum(more) OVER (PARTITION BY system, scope, traits ORDER BY time))) AS live
        FROM changes
    ),
    if(since_last < 0, 0, since_last) AS gap,
    length IS NOT NULL AND live IS NOT NULL AS fits
SELECT
    passes.system AS system, name, part AS by,
    count(length) AS count,
    round(avg(length), 6) AS mean,
    round(quantileExactInclusive(0.5)(length), 6) AS p50,
    round(quantileExactInclusive(0.9)(length), 6) AS p90,
    max(length) AS max,
    countIf(is_open) AS open,
    round(quantileExactInclusive(0.5)(gap), 6) AS gap_p50,
    max(gap) AS gap_max,
    round(avgIf(live, fits), 6) AS workers,
    if(
        countIf(fits) >= 3 AND uniqExactIf(live, fits) > 1,
        round(covarPopStable(live, length) / varPopStableIf(live, fits), 6), NULL
    ) AS per_worker,
    if(
        per_worker IS NOT NULL AND uniqExactIf(length, fits) > 1, round(pow(corrStable(live, length), 2), 6), NULL
    ) AS fit
FROM passes
ASOF LEFT JOIN fleet
    ON passes.system = fleet.system AND passes.scope = fleet.scope AND passes.traits = fleet.traits
    AND passes.start_time >= fleet.time
GROUP BY passes.system, name, part
ORDER BY system, name, arrayMap(value -> toInt64OrZero(value), part), part
