-- name: snapshot
SELECT
    arraySort(groupArray((system, first_us, as_of_us, horizon_us, end_us, pruned_us, covered))) AS systems,
    (SELECT max(newest) FROM _activity) > {at:String} AS any_later,
    (SELECT count() FROM _large_entities) AS any_large,
    (SELECT count() FROM (SELECT 1 FROM _attempts_by_day WHERE kind = 'worker' GROUP BY kind)) AS any_worker
FROM _systems(at = {at:String}, now = {now:String});

-- name: known_systems
-- Stands in for the view _systems, with the rows that snapshot gave.
SELECT row.1 AS system, row.2 AS first_us, row.3 AS as_of_us, row.4 AS horizon_us, row.5 AS end_us, row.6 AS pruned_us,
    row.7 AS covered
FROM (SELECT arrayJoin(JSONExtract(
    {known_systems:String}, 'Array(Tuple(String, Int64, Int64, Int64, Int64, Int64, Array(Tuple(String, Int64, Int64))))'
)) AS row);

-- name: any_changed
-- Whether _attempts_as_folded may change a row. Without FINAL, so that it stops at the first.
WITH toDateTime64({at:String}, 6, 'UTC') AS at
SELECT count() FROM (
    SELECT 1 FROM _attempts_by_day
    WHERE revised_until > at AND day <= toDate(at) AND arrayExists((since, until) -> since <= at AND at < until, earlier.since, earlier.until) LIMIT 1
);

-- name: none_changed
-- Stands in for the view _attempts_as_folded where it would change no row.
SELECT * EXCEPT (earlier, seconds, stage_ends), false AS changed FROM _attempts_with_stages;

-- name: no_host_lives
-- This and the next stand in for their views where the store has no worker.
SELECT '' AS system, '' AS worker, [(toInt64(0), 0)] AS turns WHERE false;

-- name: no_first_workers
SELECT '' AS system, '' AS pool, toInt64(0) AS first_us, false AS began_empty WHERE false;

-- name: pool_facts
SELECT
    groupArray(toJSONString((system, pool, change_us, what, delta, figure, known_us))) AS facts,
    max(what = 'shares_hosts' AND delta > 0) AS any_sharing
FROM _pool_facts(
    system = {system:String}, pool = {pool:String}, since = {since:String}, until = {until:String}, at = {at:String}, now = {now:String}
);

-- name: known_pool_facts
-- Stands in for the view _pool_facts, with the set $facts that pool_facts gave for a period at least as long.
SELECT fact.1 AS system, fact.2 AS pool, fact.3 AS change_us, fact.4 AS what, fact.5 AS delta, fact.6 AS figure, fact.7 AS known_us
FROM (SELECT JSONExtract(*, 'Tuple(String, String, Int64, String, Int16, Nullable(Float64), Int64)') AS fact FROM $facts)
WHERE what != '' AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String});

-- name: shared_hosts
SELECT pool, others
FROM _shared_hosts(system = {system:String}, since = {since:String}, until = {until:String}, at = {at:String});
