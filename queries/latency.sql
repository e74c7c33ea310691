-- Where does a job's time go? One row for each stage and one for the total, in seconds.
--
-- An attempt's visits to a stage are one sum. It counts once it has left the stage, and is open until then: up to its
-- system's horizon and, for a wait, its deadline. Where the time of its end is unknown, its last stage and its total
-- are neither. The period selects attempts by their start.
--
-- kind: job, worker, resource or loop. by: columns, or 'attrs.KEY'. started: only the attempts that got past waiting.
WITH
    {by:Array(String)} AS keys,
    has(keys, 'step') AS by_step,
    arrayFilter(key -> key LIKE 'attrs.%', keys) AS attrs_asked,
    (SELECT (groupArray(system), groupArray(horizon_us)) FROM _systems(at = {at:String}, now = {now:String})) AS horizons,
    selected AS (
        -- The table holds the sums by stage. Those by step are made here, at the first visit to each.
        WITH
            arrayEnumerateDense(stage_names, stage_steps) AS visits,
            arrayMap(visit -> indexOf(visits, visit), arrayDistinct(visits)) AS firsts
        SELECT
            -- A key that is not asked for is a constant, which is neither read nor grouped by.
            if(has(keys, 'system'), system, '') AS by_system, if(has(keys, 'pool'), pool, '') AS by_pool,
            if(has(keys, 'name'), name, '') AS by_name, if(has(keys, 'group_id'), group_id, '') AS by_group_id,
            if(has(keys, 'host'), host, '') AS by_host, if(has(keys, 'slots'), slots, 0) AS by_slots,
            if(has(keys, 'attempt'), attempt, 0) AS by_attempt, if(has(keys, 'outcome'), outcome, '') AS by_outcome,
            if(has(keys, 'reason'), reason, '') AS by_reason,
            if(has(keys, 'hour'), toString(toStartOfHour(start_time)), '') AS by_hour,
            if(has(keys, 'day'), toString(toDate(start_time)), '') AS by_day,
            if(empty(attrs_asked), [], arrayMap(key -> attrs[substring(key, 7)], attrs_asked)) AS by_attrs,
            if(by_step, arrayPushBack(arrayMap(
                first -> sum_stages[indexOf(CAST(sum_stages AS Array(String)), stage_names[first])], firsts
            ), sum_stages[-1]), sum_stages) AS stages,
            if(by_step, arrayPushBack(arrayMap(
                first -> arraySum((us, visit) -> us * (visit = visits[first]), stage_us, visits), firsts
            ), sum_us[-1]), sum_us) AS sums_us,
            if(by_step, arrayPushBack(arrayMap(
                first -> if(visits[first] = visits[-1], sum_fates[-1], 0), firsts
            ), sum_fates[-1]), sum_fates) AS fates,
            if(by_step, firsts, []) AS places, if(by_step, stage_steps, []) AS steps,
            if(open_since_us = 0, 0, greatest(least(
                horizons.2[indexOf(horizons.1, system)],
                ifNull(if(state IN ('blocked', 'queued'), toUnixTimestamp64Micro(deadline), NULL), 9000000000000000)
            ) - open_since_us, 0)) AS open_us,
            has(flags, 'no_start') AS no_start, has(flags, 'lost') AS lost, approximate, started, system
        FROM _begun(
            kind = {kind:String}, started = {started:Bool}, since = {since:String}, until = {until:String},
            system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
            attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}
        )
    ),
    by_fate AS (
        WITH closed_us + open_us * (fate = 1) AS us
        SELECT
            by_system, by_pool, by_name, by_group_id, by_host, by_slots, by_attempt, by_outcome, by_reason, by_hour, by_day,
            by_attrs, if(by_step, steps[places[position]], '') AS step, stage, fate,
            count() AS attempts, sum(toFloat64(us)) / 1e6 AS spent, max(us) / 1e6 AS longest,
            quantilesExactInclusive(0.5, 0.9, 0.99)(us) AS percentiles_us,
            avg(if(by_step, places[position], 0)) AS first_place, sum(no_start) AS unseen, sum(approximate) AS rough,
            count() - sum(started) AS unstarted, sum(lost) AS closed, groupUniqArrayIf(system, fate = 1) AS open_in
        FROM selected
        ARRAY JOIN stages AS stage, sums_us AS closed_us, fates AS fate, arrayEnumerate(stages) AS position
        GROUP BY ALL
    ),
    named AS (
        SELECT *, arrayMap(key -> mapUpdate(mapFromArrays(attrs_asked, by_attrs), map(
            'system', toString(by_system), 'pool', by_pool, 'name', by_name, 'group_id', by_group_id, 'host', by_host,
            'slots', toString(by_slots), 'attempt', toString(by_attempt), 'outcome', by_outcome, 'reason', by_reason,
            'hour', by_hour, 'day', by_day, 'step', step
        ))[key], keys) AS by
        FROM by_fate
    )
SELECT
    by,
    stage,
    sumIf(attempts, fate = 0) AS count,
    round(sumIfOrNull(spent / attempts, fate = 0), 6) AS mean,
    round(sumIfOrNull(percentiles_us[1], fate = 0)) / 1e6 AS p50,
    round(sumIfOrNull(percentiles_us[2], fate = 0)) / 1e6 AS p90,
    round(sumIfOrNull(percentiles_us[3], fate = 0)) / 1e6 AS p99,
    sumIfOrNull(longest, fate = 0) AS max,
    sumIfOrNull(spent, fate = 0)
        / nullIf(sum(sumIf(spent, fate = 0)) OVER (PARTITION BY part, stage = 'total'), 0) AS share,
    sumIf(attempts, fate = 1) AS open,
    round(sumIfOrNull(spent / attempts, fate = 1), 6) AS mean_open,
    sumIfOrNull(longest, fate = 1) AS oldest_open,
    sum(unseen) AS _no_start, sumIf(closed, fate = 2) AS _lost, sumIf(attempts, fate = 2) - _lost AS _end_unknown,
    sumIf(rough, fate = 0) AS _approximate, sumIf(unstarted, fate = 0) AS _never_started, groupUniqArrayArray(open_in) AS _open_in
FROM (SELECT *, arrayFilter((value, key) -> key != 'step', by, keys) AS part FROM named)
GROUP BY by, part, stage
ORDER BY arrayMap(value -> toInt64OrZero(value), part), part, stage, avgWeighted(first_place, attempts), by
