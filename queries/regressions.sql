-- What got slower, and since when? This is the first look: it gives the series that moved most, which the report then
-- tests run by run. A series is one stage or step of one name in one pool, where an empty name or pool stands for all.
--
-- score is the largest shift from the days before to the days after, in standard errors, with 3% allowed for a day's luck.
-- Days go in pairs, which is close enough to choose by. A series is_long with least_runs over least_days. all_series and
-- long_series count those of its system.
WITH
    by_day AS (
        SELECT
            cityHash64(of_stage, of_pool, of_name) AS part, toUInt16(intDiv(toRelativeDayNum(start_time), 2) * 2) AS day, count() AS runs,
            any(of_stage) AS stage_hash, any(of_pool) AS pool_hash, any(of_name) AS named_hash,
            any(system) AS in_system, any(kind) AS of_kind, any(name) AS named, any(pool) AS in_pool, any(stage) AS in_stage, any(step) AS in_step,
            sum(log(greatest(length_us / 1e6, 1)) AS size) AS sizes, sum(size * size) AS squares
        FROM _timed_parts(
            since = {since:String}, until = {until:String}, system = {system:String}, pool = {pool:String}, name = {name:String},
            group_id = {group_id:String}, attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)},
            at = {at:String}, hosts = {host:Array(String)}, outcomes = {outcome:Array(String)}
        )
        GROUP BY part, day
    ),
    -- Each run is measured against the mean of its own name and pool, so that the mix of those moves no series.
    narrow AS (
        WITH sum(sizes) / sum(runs) AS mean
        SELECT
            any(stage_hash) AS of_stage, any(pool_hash) AS of_pool, any(named_hash) AS of_name,
            (any(in_system), any(of_kind), any(named), any(in_pool), any(in_stage), any(in_step)) AS label, groupArray(day) AS days,
            groupArray(runs) AS counts, arrayMap((total, count) -> total - count * mean, groupArray(sizes), counts) AS excesses,
            sum(squares) - sum(sizes) * mean AS scatter
        FROM by_day
        GROUP BY part
    ),
    scored AS (
        WITH any(label) AS first, sumMap(days, counts, excesses) AS daily, greatest(sum(scatter), 0) / runs AS variance
        SELECT
            toString(first.1) AS system, toString(first.2) AS kind, if(scope.2 = 0, '', first.3) AS name,
            if(scope.1 = 0, '', toString(first.4)) AS pool, toString(first.5) AS stage, first.6 AS step, sum(arraySum(counts)) AS runs,
            runs >= {least_runs:UInt32} AND daily.1[-1] - daily.1[1] >= {least_days:UInt32} AS is_long,
            round(arrayMax(arrayMap(
                (weight, excess) -> if(weight = 0, 0, abs(excess) / sqrt(variance * weight + pow(0.03 * weight, 2))),
                arrayMap(before -> before * (1 - before / runs), arrayCumSum(daily.2)), arrayCumSum(daily.3)
            )), 2) AS score,
            cityHash64(of_stage, scope.1, scope.2) AS series, cityHash64(scope.1, scope.2) AS scope_hash
        FROM narrow
        ARRAY JOIN arrayDistinct([(of_pool, of_name), (of_pool, 0), (0, of_name), (0, 0)]) AS scope
        WHERE label.5 != 'queued' OR scope.1 = of_pool
        GROUP BY of_stage, scope
        -- All of one name or pool would be the same series again.
        HAVING (scope.1 != 0 OR min(of_pool) = 0 OR min(of_pool) != max(of_pool))
            AND (scope.2 != 0 OR min(of_name) = 0 OR min(of_name) != max(of_name))
    )
SELECT *, count() OVER (PARTITION BY system) AS all_series, countIf(is_long) OVER (PARTITION BY system) AS long_series
FROM scored
ORDER BY system, is_long DESC, score DESC, series
LIMIT 150 BY system, name = ''
