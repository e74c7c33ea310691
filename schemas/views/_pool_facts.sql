-- What is known of each pool that has a size or a worker, as changes for _pool_spells to sum: each adds delta to the
-- count `what`, or sets the figure max_slots.
CREATE OR REPLACE VIEW _pool_facts AS
SELECT system, pool, change.1 AS change_us, change.2 AS what, change.3 AS delta, change.4 AS figure
FROM (
    SELECT system, pool, groupArrayArray(changes) AS changes
    FROM (
        SELECT system, pool, time_us, [(time_us, 'size', 0, max_slots)] AS changes
        FROM _pool_sizes(system = {system:String}, pool = {pool:String}, at = {at:String}, now = {now:String})
        UNION ALL
        SELECT system, pool, first_us, [(first_us, 'has_workers', 1, NULL), (0, 'began_empty', toInt8(began_empty), NULL)]
        FROM _first_workers(system = {system:String}, pool = {pool:String}, since = {since:String}, at = {at:String})
    )
    GROUP BY system, pool
    HAVING min(time_us) < toUnixTimestamp64Micro(toDateTime64({until:String}, 6, 'UTC'))
) AS pools
JOIN _systems(at = {at:String}, now = {now:String}) AS systems USING (system)
ARRAY JOIN arrayConcat(
    changes,
    [(0, 'shares_hosts', toInt8((system, pool) IN (
        SELECT system, pool FROM _shared_hosts(system = {system:String}, since = {since:String}, until = {until:String}, at = {at:String})
    )), NULL)],
    arrayFlatten(arrayMap(
        period -> [(period.2, 'covered', 1, NULL), (period.3, 'covered', -1, NULL)],
        arrayFilter(period -> (period.1 = '*' OR period.1 = pool), covered)
    ))
) AS change;
