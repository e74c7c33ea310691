-- The slots that were up, over a period as in _periods: a row for each spell of covered time in which they are known.
-- They are the running slots of _pool_spells, which reads every job too and so takes far longer.
CREATE OR REPLACE VIEW _slots_up AS
WITH
    changes AS (
        SELECT toString(system) AS system, toString(pool) AS pool, change_us, what, toInt64(delta) AS delta, figure
        FROM _pool_facts(
            system = {system:String}, pool = {pool:String}, since = {since:String}, until = {until:String},
            at = {at:String}, now = {now:String}
        )
        WHERE known_us < toUnixTimestamp64Micro(toDateTime64({until:String}, 6, 'UTC'))
        UNION ALL
        SELECT system, pool, ifNull(toUnixTimestamp64Micro(turn.1), 9000000000000000), 'running', toInt64(slots) * turn.2, NULL
        FROM _selected(
            kinds = ['worker'], waiting = false, system = {system:String}, pool = {pool:String}, name = '', group_id = '',
            attr_keys = [], attr_values = [], since = {since:String}, until = {until:String}, at = {at:String}
        )
        ARRAY JOIN stage_names AS stage, stage_starts AS entered, stage_ends AS left_at
        ARRAY JOIN [(entered, 1), (left_at, -1)] AS turn
        WHERE stage = 'running'
    ),
    moments AS (
        SELECT
            system, pool, change_us, sumIf(delta, what = 'running') AS running, sumIf(delta, what = 'has_workers') AS has_workers,
            sumIf(delta, what = 'began_empty') AS began_empty, sumIf(delta, what = 'covered') AS covered,
            sumIf(delta, what = 'pruned') AS pruned, sumIf(delta, what = 'shares_hosts') AS shares_hosts, max(figure) AS size
        FROM changes
        GROUP BY system, pool, change_us
    ),
    sums AS (
        SELECT
            system, pool, change_us, leadInFrame(change_us, 1, 9000000000000000) OVER ahead AS next_change_us,
            sum(has_workers) OVER so_far > 0 AS has_workers, sum(running) OVER so_far AS workers_running,
            anyLast(size) OVER so_far * (sum(began_empty) OVER so_far = 0) AS whole_size,
            sum(covered) OVER so_far > 0 AND sum(pruned) OVER so_far = 0 AS covered,
            sum(shares_hosts) OVER so_far > 0 AS shares_hosts
        FROM moments
        WINDOW
            so_far AS (PARTITION BY system, pool ORDER BY change_us ROWS UNBOUNDED PRECEDING),
            ahead AS (PARTITION BY system, pool ORDER BY change_us ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING)
    )
SELECT
    system, pool, greatest(change_us, from_us) AS time_us, least(next_change_us, to_us) AS next_us,
    if(has_workers, toFloat64(workers_running), whole_size) AS slots, NOT has_workers AND slots > 0 AS assumed, shares_hosts
FROM sums
JOIN _periods(
    system = {system:String}, since = {since:String}, until = {until:String}, at = {at:String}, now = {now:String}
) AS periods USING (system)
WHERE sums.covered AND slots IS NOT NULL AND time_us < next_us;
