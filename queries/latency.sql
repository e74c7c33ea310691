-- Where does a job's time go? One row for each stage and one for the total, in seconds.
--
-- An attempt's visits to a stage are one sum. It counts once it has left the stage, and is open until then.
-- Where close-lost ended it, its last stage and its total are neither. The period selects attempts by their start.
--
-- kind: job, worker, resource or loop. by: columns, or 'attrs.KEY'. now: what open stages are measured to.
WITH
    {by:Array(String)} AS keys,
    has(keys, 'step') AS by_step,
    arrayFilter(key -> key LIKE 'attrs.%', keys) AS by_attrs,
    selected AS (
        -- The table holds the sums by stage. Those by step are made here, at the first visit to each.
        WITH
            arrayEnumerateDense(stage_names, stage_steps) AS visits,
            arrayMap(visit -> indexOf(visits, visit), arrayDistinct(visits)) AS firsts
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
                if(empty(by_attrs), '', arrayStringConcat(arrayMap(
                    key -> concat(toJSONString(key), ':', toJSONString(attrs[substring(key, 7)]), ','), by_attrs
                )))
            ) AS traits,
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
            greatest(toUnixTimestamp64Micro({now:DateTime64(6, 'UTC')}) - open_since_us, 0) AS open_us,
            has(flags, 'no_start') AS no_start, approximate
        FROM _attempts FINAL
        WHERE kind = {kind:String} AND notEmpty(sum_stages)
            AND start_time >= {since:DateTime64(6, 'UTC')} AND start_time < {until:DateTime64(6, 'UTC')}
            AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
            AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
            AND (empty({attr_keys:Array(String)})
                OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)})
    ),
    -- A fate is 0 for the attempts that have left the stage, 1 for those still in it, and 2 for those lost in it.
    by_fate AS (
        WITH closed_us + open_us * (fate = 1) AS us
        SELECT
            if(by_step, concat(traits, '"step":', toJSONString(steps[places[position]]), ','), traits) AS all_traits,
            stage, fate,
            count() AS attempts, sum(toFloat64(us)) / 1e6 AS spent, max(us) / 1e6 AS longest,
            quantilesExactInclusive(0.5, 0.9, 0.99)(us) AS percentiles_us,
            avg(if(by_step, places[position], 0)) AS first_place, sum(no_start) AS unseen, sum(approximate) AS rough
        FROM selected
        ARRAY JOIN stages AS stage, sums_us AS closed_us, fates AS fate, arrayEnumerate(stages) AS position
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
    sum(unseen) AS _no_start, sumIf(attempts, fate = 2) AS _lost, sumIf(rough, fate = 0) AS _approximate
FROM named
GROUP BY by, part, stage
ORDER BY arrayMap(toInt64OrZero, part), part, stage, avgWeighted(first_place, attempts), by
