-- Where does a job's time go? One row for each stage and one for the total, in seconds.
--
-- An attempt's visits to a stage are one sum. It counts once it has left the stage, and is open until then.
-- Where close-lost ended it, its last stage and its total are neither. The period selects attempts by their start.
--
-- kind: job, worker, resource or loop. by: columns, or 'attrs.KEY'. now: what open stages are measured to.
WITH
    has({by:Array(String)}, 'step') AS by_step,
    ['blocked', 'queued', 'provisioning', 'starting', 'booting', 'running', 'suspended', 'finishing', 'killing',
        'stopping', 'down', 'total'] AS stage_order,
    selected AS (
        SELECT
            arrayMap(key -> multiIf(
                key = 'system', system, key = 'pool', pool, key = 'name', name, key = 'group_id', group_id,
                key = 'host', host, key = 'slots', toString(slots), key = 'attempt', toString(attempt),
                key = 'outcome', outcome, key = 'reason', reason, key = 'step', '',
                key = 'hour', toString(toStartOfHour(start_time)), key = 'day', toString(toDate(start_time)),
                attrs[substring(key, 7)]
            ), {by:Array(String)}) AS part,
            arrayMap((stage, step) -> (stage, if(by_step, step, '')), stage_names, stage_steps) AS visits,
            arrayMap(
                (entered, left_at) -> dateDiff('microsecond', entered, ifNull(left_at, greatest(entered, {now:DateTime64(6, 'UTC')}))),
                stage_starts, stage_ends
            ) AS lengths_us,
            end_time IS NULL AS is_open, flags, approximate
        FROM _attempts_with_stages
        WHERE kind = {kind:String} AND notEmpty(stage_names)
            AND start_time >= {since:DateTime64(6, 'UTC')} AND start_time < {until:DateTime64(6, 'UTC')}
            AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
            AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
            AND arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)}
    ),
    figures AS (
        WITH
            visit.1 = 'total' OR visit = visits[-1] AS is_last,
            arraySum((us, other) -> if(visit.1 = 'total' OR other = visit, us, 0), lengths_us, visits) / 1e6 AS length,
            is_last AND is_open AS waits,
            NOT (is_last AND (is_open OR has(flags, 'lost'))) AS counts
        SELECT
            part, visit.1 AS stage, visit.2 AS step, avg(indexOf(visits, visit)) AS place,
            countIf(counts) AS count, sumIf(length, counts) AS spent, maxIf(length, counts) AS longest,
            quantilesExactInclusiveIf(0.5, 0.9, 0.99)(length, counts) AS percentiles,
            countIf(waits) AS open, avgIfOrNull(length, waits) AS mean_open, maxIfOrNull(length, waits) AS oldest_open,
            countIf(has(flags, 'no_start')) AS _no_start, countIf(has(flags, 'lost')) AS _lost,
            countIf(approximate AND counts) AS _approximate
        FROM selected
        ARRAY JOIN arrayPushBack(arrayDistinct(visits), ('total', '')) AS visit
        GROUP BY part, visit
    )
SELECT
    arrayMap((key, value) -> if(key = 'step', step, value), {by:Array(String)}, part) AS by,
    stage, count,
    round(spent / nullIf(count, 0), 6) AS mean,
    if(count = 0, NULL, round(percentiles[1], 6)) AS p50,
    if(count = 0, NULL, round(percentiles[2], 6)) AS p90,
    if(count = 0, NULL, round(percentiles[3], 6)) AS p99,
    if(count = 0, NULL, longest) AS max,
    if(count = 0, NULL, spent / nullIf(sum(spent) OVER (PARTITION BY part, stage = 'total'), 0)) AS share,
    open, mean_open, oldest_open, _no_start, _lost, _approximate
FROM figures
ORDER BY arrayMap(toInt64OrZero, part), part, indexOf(stage_order, stage), place, step
