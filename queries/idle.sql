-- How much capacity stood idle, and what did it cost? One row for each pool whose capacity is known.
--
-- idle_hours is in slot-hours, with idle as in capacity.sql. while_queued is the part of it with a job pending.
-- Only covered time counts. With none they are unknown, unless the pool was seen full for 99.9% of the period.
-- never_used counts the workers that ran in the period, lived within covered time, and are the host of no job up to the
-- period's end. It is NULL where the pool has no workers, or had busy slots while none of its jobs names a known worker.
--
-- price: of one slot for one hour, or NULL.
WITH
    pools AS (
        WITH (next_us - time_us) / 3.6e9 AS hours
        SELECT
            system, pool, ifNull(sum(idle * hours), if(sumIf(hours, free > 0) <= sum(hours) / 1000, 0, NULL)) AS idle_hours,
            sumIf(ifNull(idle, 0) * hours, pending > 0) AS queued_hours, sumIf(busy * hours, idle IS NOT NULL) AS busy_hours,
            max(has_workers) AS with_workers, max(held > 0) AS with_jobs, max(assumed) AS _assumed, max(held > busy) AS _capped,
            max(shares_hosts AND free > 0) AS _shares_hosts
        FROM _pool_spells(
            since = {since:String}, until = {until:String}, at = {at:String}, now = {now:String},
            system = {system:String}, pool = {pool:String}
        )
        GROUP BY system, pool
        HAVING count(free) > 0
    ),
    ran AS (
        SELECT system, pool, id, min(arrayExists(
            period -> (period.1 = '*' OR period.1 = pool) AND period.2 <= toUnixTimestamp64Micro(start_time)
                AND period.3 >= least(ifNull(toUnixTimestamp64Micro(end_time), to_us), to_us),
            covered
        ) AND ifNull(toUnixTimestamp64Micro(end_time) >= pruned_us, true)) AS all_seen
        FROM _selected(
            kinds = ['worker'], waiting = false, since = {since:String}, until = {until:String},
            system = {system:String}, pool = {pool:String}, name = '', group_id = '', attr_keys = [], attr_values = [], at = {at:String}
        ) AS workers
        JOIN _periods(
            system = {system:String}, since = {since:String}, until = {until:String}, at = {at:String}, now = {now:String}
        ) AS periods USING (system)
        WHERE arrayExists(
            (stage, entered, left_at) -> stage = 'running' AND toUnixTimestamp64Micro(entered) < to_us
                AND ifNull(toUnixTimestamp64Micro(left_at) > from_us, true),
            stage_names, stage_starts, stage_ends
        )
        GROUP BY system, pool, id
    ),
    ifNull(arrayFirstOrNull((entered, stage) -> stage NOT IN ('blocked', 'queued'), stage_starts, stage_names), end_time) AS took_host,
    (
        SELECT groupUniqArray((toString(system), host)) FROM _selected(
            kinds = ['job'], waiting = false, since = {since:String}, until = {until:String},
            system = {system:String}, pool = '', name = '', group_id = '', attr_keys = [], attr_values = [], at = {at:String}
        )
        WHERE host != '' AND took_host < {until:String}
    ) AS used_in_period,
    hosts AS (
        SELECT used.1 AS system, used.2 AS host FROM system.one ARRAY JOIN used_in_period AS used
        UNION ALL
        -- Earlier jobs are looked up only for the other workers.
        SELECT system, host FROM _attempts_as_of(at = {at:String})
        WHERE kind = 'job' AND took_host < {until:String} AND (start_day, id) IN (
            SELECT day, id FROM _attempts_by_day
            WHERE kind = 'job' AND first_time < {since:String} AND host IN (
                SELECT id FROM _attempts_by_day
                WHERE kind = 'worker' AND there_until >= {since:String} AND first_time < {until:String}
                    AND (toString(system), id) NOT IN (SELECT arrayJoin(used_in_period))
            )
        )
    ),
    counted AS (
        SELECT system, pool, count() AS workers_ran, countIf(was_used) AS used, countIf(all_seen AND NOT was_used) AS unused
        FROM (SELECT *, (system, id) IN hosts AS was_used FROM ran)
        GROUP BY system, pool
    )
SELECT
    system, pool, round(pools.idle_hours, 6) AS idle_hours,
    pools.idle_hours / nullIf(pools.idle_hours + busy_hours, 0) AS share,
    if(pools.idle_hours IS NULL, NULL, round(queued_hours, 6)) AS while_queued,
    if(with_workers, workers_ran, NULL) AS workers,
    if(with_workers AND (used > 0 OR NOT with_jobs), unused, NULL) AS never_used,
    round(pools.idle_hours * {price:Nullable(Float64)}, 6) AS cost,
    if(cost IS NULL, NULL, round(queued_hours * {price:Nullable(Float64)}, 6)) AS cost_while_queued,
    _assumed, _capped, _shares_hosts
FROM pools
LEFT JOIN counted USING (system, pool)
WHERE ({name:String} = '' AND {group_id:String} = '' AND empty({attr_keys:Array(String)})) OR (system, pool) IN (
    SELECT system, pool FROM _selected(
        kinds = ['job', 'worker'], waiting = false, since = {since:String}, until = {until:String},
        system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
        attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}
    )
)
ORDER BY idle_hours DESC, system, pool
