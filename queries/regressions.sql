-- What got slower, and since when? This gives the series in which the report then looks for changes, with their runs.
--
-- A series is one stage or step of one name in one pool. An empty name or pool stands for all of them. Waits and
-- workers' boots go by pool alone. A run is the time that an attempt spent there: for a wait, any attempt that started,
-- and otherwise one that succeeded, since a failure may end early, or had an outcome that is asked for. The period
-- selects attempts by their start.
--
-- Of a system's many series, those that moved most are given, and of many runs a share, by a hash of their ids.
WITH
    150 AS most_series,
    600000 AS most_runs,
    visits AS (
        SELECT
            system, kind, id, attempt, pool, name, host, slots, attrs, start_time, stage_names, stage_steps, stage_starts,
            stage_us, sum_stages, sum_us, sum_fates, part.1 AS stage, part.2 AS step, part.3 AS length_us,
            of_system, cityHash64(of_system, kind, stage, step) AS of_stage, of_pool,
            if(stage IN ('queued', 'booting'), 0, any_name) AS of_name
        FROM (
            SELECT
                *, cityHash64(system) AS of_system, if(pool = '', 0, cityHash64(pool)) AS of_pool,
                if(name = '', 0, cityHash64(name)) AS any_name,
                sum_fates[-1] = 0 AND (
                    (state = 'completed' AND outcome IN ('success', '')) OR notEmpty({outcome:Array(String)})
                ) AS succeeded
            FROM _keyed(
                kinds = ['job', 'worker'], waiting = false, since = {since:String}, until = {until:String},
                system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
                attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String},
                keys = [], tz = 'UTC', hosts = {host:Array(String)}, outcomes = {outcome:Array(String)}
            )
            WHERE started AND start_time >= {since:String} AND start_time < {until:String}
        )
        ARRAY JOIN arrayConcat(
            arrayZip(CAST(sum_stages AS Array(String)), arrayWithConstant(length(sum_us), ''), sum_us, sum_fates),
            arrayFilter(visit -> visit.2 != '', arrayZip(
                CAST(stage_names AS Array(String)), CAST(stage_steps AS Array(String)), stage_us,
                arrayWithConstant(length(stage_us), NOT succeeded)
            ))
        ) AS part
        WHERE part.4 = 0 AND multiIf(
            kind = 'worker', stage = 'booting' AND step = '', stage = 'queued', step = '',
            -- Jobs with no name may do anything, so their run times say nothing.
            succeeded AND (stage IN ('provisioning', 'starting', 'finishing') OR (stage = 'running' AND any_name != 0))
        )
    ),
    by_day AS (
        SELECT
            of_system, of_stage, of_pool, of_name, toDate(start_time) AS day, any(stage = 'queued') AS is_wait, count() AS runs,
            sum(log(greatest(length_us / 1e6, 1)) AS size) AS sizes, sum(size * size) AS squares
        FROM visits
        GROUP BY of_system, of_stage, of_pool, of_name, day
    ),
    -- Each run is measured against the mean of its own name and pool, so that the mix of those moves no series.
    wide_by_day AS (
        SELECT
            of_system, cityHash64(of_stage, scope.1, scope.2) AS series, any(scope) AS of, day, sum(runs) AS runs_that_day,
            sum(sizes - runs * mean) AS excess, sum(squares - 2 * sizes * mean + runs * mean * mean) AS scatter,
            (min(of_pool), min(of_name)) AS least_parts, (max(of_pool), max(of_name)) AS greatest_parts
        FROM (
            SELECT
                of_system, of_stage, of_pool, of_name, any(is_wait) AS waits, sum(sizes) / sum(runs) AS mean,
                groupArray((day, runs, sizes, squares)) AS days
            FROM by_day
            GROUP BY of_system, of_stage, of_pool, of_name
        )
        ARRAY JOIN days.1 AS day, days.2 AS runs, days.3 AS sizes, days.4 AS squares
        ARRAY JOIN if(waits, [(of_pool, of_name)], arrayDistinct([(of_pool, of_name), (of_pool, 0), (0, of_name), (0, 0)])) AS scope
        GROUP BY of_system, series, day
    ),
    scored AS (
        WITH
            arraySort(groupArray((day, runs_that_day, excess))) AS days,
            sum(scatter) / total AS variance
        SELECT
            of_system, series, any(of) AS scope, sum(runs_that_day) AS total,
            total >= {least_runs:UInt32} AND max(day) - min(day) >= {least_days:UInt32} AS enough,
            -- The largest shift from the days before to the days after, in standard errors, with 3% allowed for a day's luck.
            arrayMax(arrayMap(
                (runs, sum) -> if(runs = total, 0, abs(sum) / sqrt(
                    greatest(variance, 0) * runs * (1 - runs / total) + pow(0.03 * runs * (1 - runs / total), 2)
                )),
                arrayCumSum(days.2), arrayCumSum(days.3)
            )) AS score
        FROM wide_by_day
        GROUP BY of_system, series
        -- All of one name or pool would be the same series again.
        HAVING (scope.1 != 0 OR min(least_parts.1) = 0 OR min(least_parts.1) != max(greatest_parts.1))
            AND (scope.2 != 0 OR min(least_parts.2) = 0 OR min(least_parts.2) != max(greatest_parts.2))
    ),
    (
        SELECT (groupArray(series), groupArray(share), groupArray(enough), groupArray(all_series), groupArray(long_series))
        FROM (
            SELECT *, least(most_runs / count() OVER (PARTITION BY of_system) / total, 1) AS share
            FROM (
                SELECT *, count() OVER its_system AS all_series, countIf(enough) OVER its_system AS long_series
                FROM scored
                WINDOW its_system AS (PARTITION BY of_system)
                ORDER BY enough DESC, round(score, 2) DESC, series
                LIMIT most_series BY of_system, scope.2 = 0
            )
        )
    ) AS chosen,
    (key -> transform(key, chosen.1, chosen.2, 0.)) AS share_of,
    picked AS (
        WITH cityHash64(id, attempt) / 18446744073709551616. AS lot
        SELECT
            cityHash64(of_stage, scope.1, scope.2) AS series, any(system) AS in_system, any(kind) AS of_kind,
            any(if(scope.1 = 0, '', pool)) AS in_pool, any(if(scope.2 = 0, '', name)) AS named, any(stage) AS in_stage, any(step) AS in_step,
            any((
                toUnixTimestamp64Micro(stage_starts[indexOf(stage_names, stage)]),
                cityHash64(of_pool, of_name) % 1000000007 + 1,
                cityHash64(of_pool, of_name, slots, attrs['gpus'], attrs['nodes'], attrs['workflow']) % 1000000007,
                if(stage IN ('queued', 'booting'), cityHash64(name), cityHash64(host)) % 1000000007,
                attrs['user'], attrs['branch'], attrs['commit'],
                if(stage = 'queued', round(slots * arraySum(
                    (us, other) -> if(other IN ('blocked', 'queued', 'total'), 0, us), sum_us, sum_stages
                ) / 1e6), 0)
            )) AS run,
            sum(length_us) AS spent_us
        FROM (
            SELECT * FROM visits
            WHERE lot < greatest(
                share_of(cityHash64(of_stage, of_pool, of_name)), share_of(cityHash64(of_stage, of_pool, toUInt64(0))),
                share_of(cityHash64(of_stage, toUInt64(0), of_name)), share_of(cityHash64(of_stage, toUInt64(0), toUInt64(0)))
            )
        )
        ARRAY JOIN arrayDistinct([(of_pool, of_name), (of_pool, 0), (0, of_name), (0, 0)]) AS scope
        WHERE lot < share_of(series) AND (stage != 'queued' OR scope.1 = of_pool)
        GROUP BY series, id, attempt
    )
SELECT
    system, kind, name, pool, stage, step, chosen.2[indexOf(chosen.1, series) AS place] AS share, chosen.3[place] AS is_long,
    chosen.4[place] AS all_series, chosen.5[place] AS long_series,
    runs.1 AS times_us, runs.2 AS lengths_us, runs.3 AS parts, arrayEnumerateDense(runs.4) AS works,
    runs.5 AS hosts, arrayEnumerateDense(runs.6) AS users, arrayEnumerateDense(runs.7) AS branches,
    arrayEnumerateDense(runs.8) AS commits, arrayDistinct(runs.8) AS commit_names, runs.9 AS loads_s
FROM (
    SELECT
        series, toString(any(in_system)) AS system, toString(any(of_kind)) AS kind, any(named) AS name,
        toString(any(in_pool)) AS pool, any(in_stage) AS stage, any(in_step) AS step,
        arraySort(groupArray((run.1, spent_us, run.2, run.3, run.4, run.5, run.6, run.7, run.8))) AS runs
    FROM picked
    GROUP BY series
)
ORDER BY system, kind, name, pool, stage, step
