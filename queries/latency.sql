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
    ['blocked', 'queued', 'provisioning', 'starting', 'booting', 'running', 'suspended', 'finishing', 'killing',
        'stopping', 'down', 'total'] AS names,
    -- With a bit for each stage, an attempt that entered one twice shows as a carry in their sum.
    -- Only those need merging.
    [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048] AS name_bits,
    2048 AS total_bit,
    selected AS (
        WITH
            ifNull(end_time, greatest(stage_starts[-1], {now:DateTime64(6, 'UTC')})) AS last_time,
            arrayMap(toUnixTimestamp64Micro, arrayPushBack(stage_starts, last_time)) AS times_us,
            arrayPopFront(arrayDifference(times_us)) AS visits_us,
            arrayMap(stage -> transform(stage, names, name_bits, 0), stage_names) AS bits,
            if(by_step, arrayEnumerateDense(bits, stage_steps), bits) AS visits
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
            arrayPushBack(bits, total_bit) AS stage_bits, if(by_step, stage_steps, []) AS steps,
            -- The first visit to a stage carries the sum, and the others -1.
            arrayPushBack(if(
                bitCount(arraySum(bits)) = length(bits), visits_us,
                arrayMap(
                    (visit, nth) -> if(nth = 1, arraySum((us, other) -> us * (other = visit), visits_us, visits), -1),
                    visits, arrayEnumerateUniq(visits)
                )
            ), times_us[-1] - times_us[1]) AS sums_us,
            bits[-1] AS last_bit,
            multiIf(end_time IS NULL, 1, has(flags, 'lost'), 2, 0) AS last_status,
            has(flags, 'no_start') AS no_start, approximate
        FROM _attempts_with_stages
        WHERE kind = {kind:String} AND notEmpty(stage_names)
            AND start_time >= {since:DateTime64(6, 'UTC')} AND start_time < {until:DateTime64(6, 'UTC')}
            AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
            AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
            AND (empty({attr_keys:Array(String)})
                OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)})
    ),
    -- status is 0 for the attempts that have left the stage, 1 for those still in it, and 2 for those lost in it.
    by_status AS (
        WITH last_status * (bit = total_bit OR (bit = last_bit AND if(by_step, steps[position] = steps[-1], true))) AS fate
        SELECT
            if(by_step, concat(traits, '"step":', toJSONString(steps[position]), ','), traits) AS all_traits,
            toUInt16(bit * 4 + fate) AS code,
            count() AS attempts, sum(toFloat64(us)) / 1e6 AS spent, max(us) / 1e6 AS longest,
            quantilesExactInclusive(0.5, 0.9, 0.99)(us) AS percentiles_us,
            avg(if(by_step, position, 0)) AS first_place, sum(no_start) AS unseen, sum(approximate) AS rough
        FROM selected
        ARRAY JOIN stage_bits AS bit, sums_us AS us, arrayEnumerate(stage_bits) AS position
        WHERE us >= 0
        GROUP BY all_traits, code
    ),
    named AS (
        WITH JSONExtract(concat('{', all_traits, '"end":""}'), 'Map(String, String)') AS found
        SELECT
            *, intDiv(code, 4) AS bit, code % 4 AS status, arrayMap(key -> found[key], keys) AS by,
            arrayFilter((value, key) -> key != 'step', by, keys) AS part
        FROM by_status
    )
SELECT
    by,
    names[indexOf(name_bits, bit)] AS stage,
    sumIf(attempts, status = 0) AS count,
    round(sumIfOrNull(spent / attempts, status = 0), 6) AS mean,
    round(sumIfOrNull(percentiles_us[1], status = 0)) / 1e6 AS p50,
    round(sumIfOrNull(percentiles_us[2], status = 0)) / 1e6 AS p90,
    round(sumIfOrNull(percentiles_us[3], status = 0)) / 1e6 AS p99,
    sumIfOrNull(longest, status = 0) AS max,
    sumIfOrNull(spent, status = 0)
        / nullIf(sum(sumIf(spent, status = 0)) OVER (PARTITION BY part, bit = total_bit), 0) AS share,
    sumIf(attempts, status = 1) AS open,
    round(sumIfOrNull(spent / attempts, status = 1), 6) AS mean_open,
    sumIfOrNull(longest, status = 1) AS oldest_open,
    sum(unseen) AS _no_start, sumIf(attempts, status = 2) AS _lost, sumIf(rough, status = 0) AS _approximate
FROM named
GROUP BY by, part, bit
ORDER BY arrayMap(toInt64OrZero, part), part, bit, avgWeighted(first_place, attempts), by
