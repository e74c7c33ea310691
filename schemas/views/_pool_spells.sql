-- The one count of a pool's slots, over a period as in _periods: a row for each spell in which nothing changed.
-- A stage adds to a count when it begins and takes away when it ends, and running sums give the counts in between.
--
-- wanted is the slots of the pending jobs. free is the running slots that no job was seen to hold. They are idle only
-- where the time is covered and the pool shares no host. Where a pool has had neither a worker nor a max_slots, both are NULL,
-- and so they are in pruned time, whose workers are gone too.
CREATE OR REPLACE VIEW _pool_spells AS
WITH
    9000000000000000 AS never_us,
    (
        SELECT groupArray((system, pool, change_us, what, delta, figure)) FROM _pool_facts(
            system = {system:String}, pool = {pool:String}, since = {since:String}, until = {until:String},
            at = {at:String}, now = {now:String}
        )
        WHERE known_us < toUnixTimestamp64Micro(toDateTime64({until:String}, 6, 'UTC'))
    ) AS facts,
    (
        SELECT (groupArray(system), groupArray(from_us), groupArray(to_us)) FROM _periods(
            system = {system:String}, since = {since:String}, until = {until:String}, at = {at:String}, now = {now:String}
        )
    ) AS periods,
    stages AS (
        SELECT
            system, in_pool, stage, slots, kind = 'job' AND stage != 'queued' AS holds, if(holds, host, '') AS worker,
            toUnixTimestamp64Micro(entered) AS start_us, ifNull(toUnixTimestamp64Micro(left_at), never_us) AS end_us,
            ifNull(toUnixTimestamp64Micro(deadline), never_us) AS deadline_us
        FROM _selected(
            kinds = ['job', 'worker'], waiting = true, system = {system:String}, pool = {pool:String}, name = '', group_id = '',
            attr_keys = [], attr_values = [], since = {since:String}, until = {until:String}, at = {at:String}
        )
        ARRAY JOIN
            stage_names AS stage, stage_starts AS entered, stage_ends AS left_at,
            arrayFill(other -> other != 'killing', stage_names) AS before_killing
        ARRAY JOIN pools AS in_pool
        -- A suspended job holds no slots, nor does one that is killed while it waits.
        WHERE stage = 'queued'
            OR (in_pool = pool AND stage NOT IN ('suspended', 'down') AND before_killing NOT IN ('blocked', 'queued'))
    ),
    -- The jobs of a host count together, so that none of them has to meet each of its lives.
    by_host AS (
        WITH if(stage = 'queued', least(end_us, deadline_us), end_us) AS last_us, if(holds, toInt64(slots), 1) AS amount
        SELECT
            system, in_pool, worker, if(holds, 'held', stage) AS what, if(holds, 1, slots) AS each,
            groupArrayArray([(start_us, amount), (last_us, -amount)]) AS own
        FROM stages
        WHERE start_us < last_us
        GROUP BY system, in_pool, worker, what, each
    ),
    changes AS (
        SELECT system, in_pool AS pool, change_us, what, delta, each AS slots, NULL AS figure
        FROM (
            -- A mark is (time, change in the slots that are taken, change in the host's lives).
            SELECT system, in_pool, what, each, own, arraySort(mark -> mark.1, arrayConcat(
                arrayMap(change -> (change.1, change.2, 0), if(empty(turns), [], own)), arrayMap(turn -> (turn.1, 0, turn.2), turns)
            )) AS marks
            FROM by_host
            LEFT JOIN _host_lives(
                system = {system:String}, pool = {pool:String}, since = {since:String}, until = {until:String}, at = {at:String}
            ) AS lives USING (system, worker)
        )
        ARRAY JOIN
            if(empty(marks), own.1, marks.1) AS change_us,
            if(empty(marks), own.2, arrayDifference(arrayMap(
                (taken, lives) -> taken * (lives > 0), arrayCumSum(marks.2), arrayCumSum(marks.3)
            ))) AS delta
        UNION ALL
        SELECT fact.1, fact.2, fact.3, fact.4, fact.5, 1, fact.6 FROM system.one ARRAY JOIN facts AS fact
    ),
    -- What came before the period happens at its start, where every pool has a moment.
    moments AS (
        WITH indexOf(periods.1, system) AS place, periods.2[place] AS from_us, delta * real * toInt64(slots) AS more
        SELECT
            system, pool, periods.3[place] AS to_us, if(real, greatest(change_us, from_us), from_us) AS time_us,
            sumIf(delta * real, what = 'queued') AS pending, sumIf(more, what = 'queued') AS wanted,
            sumIf(more, what = 'held') AS held, sumIf(more, what = 'booting') AS booting,
            sumIf(more, what = 'running') AS running, sumIf(more, what = 'stopping') AS stopping,
            sumIf(more, what = 'has_workers') AS has_workers, sumIf(more, what = 'began_empty') AS began_empty,
            sumIf(more, what = 'covered') AS covered, sumIf(more, what = 'shares_hosts') AS shares_hosts,
            sumIf(more, what = 'pruned') AS pruned,
            argMaxIf(figure, change_us, real) AS size
        FROM changes
        ARRAY JOIN [true, false] AS real
        WHERE place > 0 AND change_us < to_us
        GROUP BY system, pool, to_us, time_us
    ),
    sums AS (
        SELECT
            system, pool, time_us, leadInFrame(time_us, 1, to_us) OVER ahead AS next_us,
            anyLast(size) OVER so_far AS max_slots,
            sum(pending) OVER so_far AS pending, sum(wanted) OVER so_far AS wanted, sum(held) OVER so_far AS held,
            sum(booting) OVER so_far AS workers_booting, sum(running) OVER so_far AS workers_running,
            sum(stopping) OVER so_far AS workers_stopping, sum(has_workers) OVER so_far > 0 AS has_workers,
            sum(began_empty) OVER so_far > 0 AS began_empty, sum(pruned) OVER so_far > 0 AS is_pruned,
            sum(covered) OVER so_far > 0 AND NOT is_pruned AS covered,
            sum(shares_hosts) OVER so_far > 0 AS shares_hosts
        FROM moments
        WINDOW
            so_far AS (PARTITION BY system, pool ORDER BY time_us ROWS UNBOUNDED PRECEDING),
            ahead AS (PARTITION BY system, pool ORDER BY time_us ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING)
    )
SELECT
    system, pool, time_us, next_us, pending, wanted, held, has_workers, covered, shares_hosts, max_slots,
    NOT has_workers AND running > 0 AS assumed,
    if(running IS NULL, NULL, workers_booting) AS booting,
    least(toFloat64(held), ifNull(running, inf)) AS busy,
    running - busy AS free,
    if(covered AND NOT shares_hosts, free, NULL) AS idle,
    if(running IS NULL, NULL, workers_stopping) AS stopping
FROM (SELECT *, multiIf(is_pruned, NULL, has_workers, toFloat64(workers_running), max_slots * (1 - began_empty)) AS running FROM sums);
