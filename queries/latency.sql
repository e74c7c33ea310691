-- Where does a job's time go? One row for each stage and one for the total, in seconds.
--
-- An attempt's visits to a stage are one sum. It counts once it has left the stage, and is open until then: up to its
-- system's horizon and, for a wait, its deadline. Where the time of its end is unknown, its last stage and its total
-- are neither. The period selects attempts by their start.
--
-- kind: job, worker, resource or loop. by: columns, or 'attrs.KEY'. started: only the attempts that got past waiting.
-- host, outcome: those to keep, or empty for all. tz: the zone of the calendar's keys.
WITH
    {by:Array(String)} AS keys,
    has(keys, 'step') AS by_step,
    (SELECT (groupArray(system), groupArray(horizon_us)) FROM _systems(at = {at:String}, now = {now:String})) AS horizons,
    selected AS (
        -- The table holds the sums by stage. Those by step are made here, at the first visit to each. No lambda may name
        -- an array of steps, and none may be left for after the ARRAY JOIN: it would be copied for each step.
        WITH
            -- So that they are not even read unless they are asked for.
            if(by_step, stage_names, []) AS visit_stages, if(by_step, stage_steps, []) AS visit_steps, if(by_step, stage_us, []) AS visit_us,
            arrayEnumerateDense(visit_stages, visit_steps) AS visits,
            arrayMap(nth -> nth = 1, arrayEnumerateUniq(visits)) AS is_first,
            arrayFilter((place, first) -> first, arrayEnumerate(visits), is_first) AS firsts
        SELECT
            key_names, key_values,
            if(by_step, arrayPushBack(
                CAST(arrayFilter((stage, first) -> first, visit_stages, is_first), toTypeName(sum_stages)), sum_stages[-1]
            ), sum_stages) AS stages,
            if(by_step, arrayPushBack(arrayMap(part -> arraySum(part), arraySplit(
                (us, nth) -> nth = 1, arraySort((us, visit) -> visit, visit_us, visits), arrayEnumerateUniq(arraySort(visits))
            )), sum_us[-1]), sum_us) AS sums_us,
            if(by_step, arrayPushBack(arrayMap(
                (visit, last) -> if(visit = last.1, last.2, 0),
                arrayEnumerate(firsts), arrayWithConstant(length(firsts), (visits[-1], sum_fates[-1]))
            ), sum_fates[-1]), sum_fates) AS fates,
            if(by_step, arrayPushBack(firsts, 0), []) AS places,
            if(by_step, arrayPushBack(arrayFilter((step, first) -> first, visit_steps, is_first), ''), []) AS steps,
            if(open_since_us = 0, 0, greatest(least(
                horizons.2[indexOf(horizons.1, system)],
                ifNull(if(state IN ('blocked', 'queued'), toUnixTimestamp64Micro(deadline), NULL), 9000000000000000)
            ) - open_since_us, 0)) AS open_us,
            has(flags, 'no_start') AS no_start, has(flags, 'lost') AS lost, approximate, started, system
        FROM _begun(
            kind = {kind:String}, started = {started:Bool}, since = {since:String}, until = {until:String},
            system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
            attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String},
            keys = {by:Array(String)}, tz = {tz:String}, hosts = {host:Array(String)}, outcomes = {outcome:Array(String)}
        )
    ),
    -- Most attempts go through the same stages, and grouping those whole is quicker than grouping each of their stages.
    alike AS (
        SELECT
            toString(any(system)) AS in_system, any(stages) AS all_stages, any(fates) AS all_fates, any(open_us) AS open_for_us,
            arrayResize(any(places), length(all_stages)) AS all_places, arrayResize(any(steps), length(all_stages)) AS all_steps,
            mapFromArrays(any(key_names), any(key_values)) AS traits,
            count() AS number, sum(no_start) AS no_starts, sum(approximate) AS approximates, sum(started) AS starts, sum(lost) AS losses,
            sumForEach(CAST(sums_us AS Array(Float64))) AS all_spent_us, maxForEach(sums_us) AS all_longest_us,
            quantilesExactInclusiveStateForEach(0.5, 0.9, 0.99)(sums_us) AS all_lengths_us
        FROM selected
        GROUP BY cityHash64(key_values, places, steps, system, stages, fates, open_us)
    ),
    by_fate AS (
        WITH open_for_us * (fate = 1) AS more_us
        SELECT
            arrayMap(key -> if(key = 'step', step, traits[key]), keys) AS by, stage, fate,
            sum(number) AS attempts, sum(spent_us + toFloat64(more_us) * number) / 1e6 AS spent,
            max(longest_us + more_us) / 1e6 AS longest, quantilesExactInclusiveMerge(0.5, 0.9, 0.99)(lengths_us) AS percentiles_us,
            avgWeighted(place, number) AS first_place, sum(no_starts) AS unseen, sum(approximates) AS rough,
            attempts - sum(starts) AS unstarted, sum(losses) AS closed, groupUniqArrayIf(in_system, fate = 1) AS open_in
        FROM alike
        ARRAY JOIN
            all_stages AS stage, all_fates AS fate, all_places AS place, all_steps AS step, all_spent_us AS spent_us,
            all_longest_us AS longest_us, all_lengths_us AS lengths_us
        GROUP BY by, stage, fate
    ),
    named AS (SELECT *, arrayFilter((value, key) -> key != 'step', by, keys) AS part FROM by_fate)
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
FROM named
GROUP BY by, part, stage
ORDER BY arrayMap(value -> toInt64OrZero(value), part), part, stage, avgWeighted(first_place, attempts), by
