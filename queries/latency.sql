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
        -- The table holds the sums by stage. Those by step are made here, at the first visit to each. No lambda may name
        -- an array of steps, and none may be left for after the ARRAY JOIN: it would be copied for each step.
        WITH
            arrayEnumerateDense(stage_names, stage_steps) AS visits,
            arrayMap(nth -> nth = 1, arrayEnumerateUniq(visits)) AS is_first,
            arrayFilter((place, first) -> first, arrayEnumerate(visits), is_first) AS firsts
        SELECT
            -- One short text, the inside of a JSON object, is the cheapest key. What is not asked for is not read.
            concat(
                if(has(keys, 'system'), concat('"system":', toJSONString(system), ','), ''),
                if(has(keys, 'pool'), concat('"pool":', toJSONString(pool), ','), ''),
                if(has(keys, 'name'), concat('"name":', toJSONString(name), ','), ''),
                if(has(keys, 'group_id'), concat('"group_id":', toJSONString(group_id), ','), ''),
                if(has(keys, 'host'), concat('"host":', toJSONString(host), ','), ''),
                if(has(keys, 'slots'), concat('"slots":', toJSONString(toString(slots)), ','), ''),
                if(has(keys, 'attempt'), concat('"attempt":', toJSONString(toString(attempt)), ','), ''),
                if(has(keys, 'outcome'), concat('"outcome":', toJSONString(outcome), ','), ''),
                if(has(keys, 'reason'), concat('"reason":', toJSONString(reason), ','), ''),
                if(has(keys, 'hour'), concat('"hour":', toJSONString(toString(toStartOfHour(start_time))), ','), ''),
                if(has(keys, 'day'), concat('"day":', toJSONString(toString(toDate(start_time))), ','), ''),
                if(empty(attrs_asked), '', arrayStringConcat(arrayMap(
                    key -> concat(toJSONString(key), ':', toJSONString(attrs[substring(key, 7)]), ','), attrs_asked
                )))
            ) AS traits,
            if(by_step, arrayPushBack(
                CAST(arrayFilter((stage, first) -> first, stage_names, is_first), toTypeName(sum_stages)), sum_stages[-1]
            ), sum_stages) AS stages,
            if(by_step, arrayPushBack(arrayMap(part -> arraySum(part), arraySplit(
                (us, nth) -> nth = 1, arraySort((us, visit) -> visit, stage_us, visits), arrayEnumerateUniq(arraySort(visits))
            )), sum_us[-1]), sum_us) AS sums_us,
            if(by_step, arrayPushBack(arrayMap(
                (visit, last) -> if(visit = last.1, last.2, 0),
                arrayEnumerate(firsts), arrayWithConstant(length(firsts), (visits[-1], sum_fates[-1]))
            ), sum_fates[-1]), sum_fates) AS fates,
            if(by_step, arrayPushBack(firsts, 0), arrayEnumerate(sum_stages)) AS places,
            if(by_step, arrayPushBack(arrayFilter((step, first) -> first, stage_steps, is_first), ''), arrayMap(stage -> '', sum_stages)) AS steps,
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
            if(by_step, concat(traits, '"step":', toJSONString(step), ','), traits) AS all_traits,
            stage, fate,
            count() AS attempts, sum(toFloat64(us)) / 1e6 AS spent, max(us) / 1e6 AS longest,
            quantilesExactInclusive(0.5, 0.9, 0.99)(us) AS percentiles_us,
            avg(if(by_step, place, 0)) AS first_place, sum(no_start) AS unseen, sum(approximate) AS rough,
            count() - sum(started) AS unstarted, sum(lost) AS closed, groupUniqArrayIf(system, fate = 1) AS open_in
        FROM selected
        ARRAY JOIN stages AS stage, sums_us AS closed_us, fates AS fate, places AS place, steps AS step
        GROUP BY all_traits, stage, fate
    ),
    named AS (
        WITH JSONExtract(concat('{', all_traits, '"end":""}'), 'Map(String, String)') AS found
        SELECT *, arrayMap(key -> found[key], keys) AS by, arrayFilter((value, key) -> key != 'step', by, keys) AS part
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
FROM named
GROUP BY by, part, stage
ORDER BY arrayMap(value -> toInt64OrZero(value), part), part, stage, avgWeighted(first_place, attempts), by
