-- How much capacity stood idle, and what did it cost? One row for each pool whose capacity is known.
--
-- idle_hours is in slot-hours, with idle as in capacity.sql. while_queued is the part of it with a job pending.
-- never_used counts the workers that ran in the period and are the host of no job, at any time before its end.
-- It is NULL where the pool has no workers, or had busy slots while none of its jobs names a known worker.
--
-- price: of one slot for one hour, or NULL.
WITH
    periods AS (
        SELECT * FROM _periods(
            system = {system:String}, since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')},
            now = {now:DateTime64(6, 'UTC')}
        )
    ),
    pools AS (
        WITH (next_us - time_us) / 3.6e9 AS hours
        SELECT
            system, pool, sum(idle * hours) AS idle_hours, sum(if(queued > 0, idle, 0) * hours) AS queued_hours,
            sumIf(busy * hours, idle IS NOT NULL) AS busy_hours, max(has_workers) AS with_workers,
            max(NOT has_workers AND max_slots IS NOT NULL) AS _assumed, max(held > busy) AS _capped
        FROM _pool_spells(
            system = {system:String}, pool = {pool:String},
            since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}, now = {now:DateTime64(6, 'UTC')}
        )
        GROUP BY system, pool
        HAVING idle_hours IS NOT NULL
    ),
    ran AS (
        SELECT DISTINCT system, pool, id
        FROM _attempts_during(
            kind = 'worker', system = {system:String}, pool = {pool:String},
            since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}
        ) AS workers
        JOIN periods USING (system)
        WHERE arrayExists(
            (stage, entered, left_at) -> stage = 'running' AND toUnixTimestamp64Micro(entered) < to_us
                AND ifNull(toUnixTimestamp64Micro(left_at) > from_us, true),
            stage_names, stage_starts, stage_ends
        )
    ),
    hosts AS (
        SELECT DISTINCT system, host FROM _attempts_with_stages
        WHERE kind = 'job' AND id IN (SELECT id FROM _attempts WHERE kind = 'job' AND host IN (SELECT id FROM ran))
            AND ifNull(
                arrayFirstOrNull((entered, stage) -> stage NOT IN ('blocked', 'queued'), stage_starts, stage_names),
                end_time
            ) < {until:DateTime64(6, 'UTC')}
    ),
    counted AS (
        SELECT system, pool, count() AS workers_ran, countIf((system, id) NOT IN hosts) AS unused
        FROM ran
        GROUP BY system, pool
    )
SELECT
    system, pool, round(pools.idle_hours, 6) AS idle_hours,
    pools.idle_hours / nullIf(pools.idle_hours + busy_hours, 0) AS share, round(queued_hours, 6) AS while_queued,
    if(with_workers, workers_ran, NULL) AS workers,
    if(with_workers AND (unused < workers_ran OR busy_hours = 0), unused, NULL) AS never_used,
    round(pools.idle_hours * {price:Nullable(Float64)}, 6) AS cost,
    round(queued_hours * {price:Nullable(Float64)}, 6) AS cost_while_queued,
    _assumed, _capped
FROM pools
LEFT JOIN counted USING (system, pool)
WHERE ({name:String} = '' AND {group_id:String} = '' AND empty({attr_keys:Array(String)})) OR (system, pool) IN (
    SELECT * FROM _pools_with(
        name = {name:String}, group_id = {group_id:String},
        attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)},
        since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}
    )
)
ORDER BY idle_hours DESC, system, pool
