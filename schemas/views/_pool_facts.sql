-- What is known of each pool that has a size or a worker, as changes for _pool_spells to sum: each adds delta to the
-- count `what`, or sets the figure max_slots. known_us is when the pool had its first size or worker.
--
-- Each part is one value, which is worked out once. As a table it would be planned again for each query around it.
CREATE OR REPLACE VIEW _pool_facts AS
WITH
    (
        SELECT groupArray((toString(system), pool, time_us, max_slots))
        FROM _pool_sizes(
            system = {system:String}, pool = {pool:String}, since = {since:String}, until = {until:String},
            at = {at:String}, now = {now:String}
        )
    ) AS sizes,
    (
        SELECT groupArray((toString(system), pool, first_us, toInt8(began_empty)))
        FROM _first_workers(system = {system:String}, pool = {pool:String}, since = {since:String}, at = {at:String})
    ) AS first_workers,
    (
        SELECT groupArray((toString(system), pool))
        FROM _shared_hosts(system = {system:String}, since = {since:String}, until = {until:String}, at = {at:String})
    ) AS sharing,
    (SELECT (groupArray(system), groupArray(covered), groupArray(pruned_us)) FROM _systems(at = {at:String}, now = {now:String})) AS periods
SELECT system, pool, change.1 AS change_us, change.2 AS what, change.3 AS delta, change.4 AS figure, known_us
FROM (
    SELECT fact.1 AS system, fact.2 AS pool, groupArrayArray(fact.4) AS changes, min(fact.3) AS known_us
    FROM system.one
    ARRAY JOIN arrayConcat(
        arrayMap(size -> (size.1, size.2, size.3, [(size.3, 'size', 0, size.4)]), sizes),
        arrayMap(first -> (
            first.1, first.2, first.3, [(first.3, 'has_workers', 1, NULL), (0, 'began_empty', first.4, NULL)]
        ), first_workers)
    ) AS fact
    GROUP BY system, pool
)
ARRAY JOIN arrayConcat(
    changes,
    [(0, 'shares_hosts', toInt8(has(sharing, (system, pool))), NULL)],
    [(0, 'pruned', 1, NULL), (periods.3[indexOf(periods.1, system)], 'pruned', -1, NULL)],
    arrayFlatten(arrayMap(
        period -> [(period.2, 'covered', 1, NULL), (period.3, 'covered', -1, NULL)],
        arrayFilter(period -> has(['*', pool], period.1), periods.2[indexOf(periods.1, system)])
    ))
) AS change;
