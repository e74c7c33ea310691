-- latency.sql for the kind group, and for censored percentiles. It has the same columns, and is slower.
--
-- censored: count what is open or was cut short as at least that long. A percentile is then the first length at which
-- the Kaplan-Meier estimate of the share that takes longer has fallen far enough, and NULL if it never does.
WITH
    sums AS (
        SELECT
            by, stage, countIf(fate = 0) AS count, sumIfOrNull(length_us / 1e6, fate = 0) AS spent,
            quantilesExactInclusiveIf(0.5, 0.9, 0.99)(length_us, fate = 0) AS plain_us,
            maxIfOrNull(length_us / 1e6, fate = 0) AS max, countIf(fate = 1) AS open,
            round(avgIfOrNull(length_us / 1e6, fate = 1), 6) AS mean_open, maxIfOrNull(length_us / 1e6, fate = 1) AS oldest_open,
            countIf(fate = 1 OR (fate = 0 AND cut_short)) AS censored,
            -- Twice the length, plus one if it is censored, which so comes after an end at the same length.
            arraySort(groupArrayIf(2 * length_us + (fate = 1 OR cut_short), fate < 2 AND {censored:Bool})) AS marks,
            countIf(no_start) AS _no_start, countIf(lost AND fate = 2) AS _lost, countIf(fate = 2) - _lost AS _end_unknown,
            countIf(approximate AND fate = 0) AS _approximate, countIf(NOT started AND fate = 0) AS _never_started,
            groupUniqArrayIf(system, fate = 1) AS _open_in, sum(never_ran) AS _never_ran
        FROM _samples(
            kind = {kind:String}, started = {started:Bool}, since = {since:String}, until = {until:String},
            system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
            attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}, now = {now:String},
            keys = {by:Array(String)}, tz = {tz:String}, hosts = {host:Array(String)}, outcomes = {outcome:Array(String)}
        )
        GROUP BY by, stage
    ),
    estimated AS (
        WITH
            arrayCumSum((mark, at_risk) -> if(mark % 2 = 0, log1p(-1 / at_risk), 0), marks, arrayReverse(arrayEnumerate(marks))) AS log_longer,
            -- The margin is for rounding, where the estimate meets a level exactly.
            (level -> intDiv(arrayFirstOrNull((mark, longer) -> longer <= log1p(-level) + 1e-10, marks, log_longer), 2)) AS reached_us
        SELECT
            * EXCEPT (marks, plain_us),
            if(
                {censored:Bool}, CAST([reached_us(0.5), reached_us(0.9), reached_us(0.99)] AS Array(Nullable(Float64))),
                arrayMap(us -> if(count > 0, round(us), NULL), plain_us)
            ) AS percentiles_us
        FROM sums
    )
SELECT
    by, stage, count, round(spent / count, 6) AS mean,
    percentiles_us[1] / 1e6 AS p50, percentiles_us[2] / 1e6 AS p90, percentiles_us[3] / 1e6 AS p99, max,
    spent / nullIf(sum(spent) OVER (PARTITION BY by, stage = 'total'), 0) AS share, open, mean_open, oldest_open, censored,
    _no_start, _lost, _end_unknown, _approximate, _never_started, _open_in, _never_ran
FROM estimated
ORDER BY arrayMap(value -> toInt64OrZero(value), by), by, stage
