-- name: snapshot
SELECT
    arraySort(groupArray((system, first_us, as_of_us, horizon_us, end_us, covered))) AS systems,
    (SELECT count() FROM _activity WHERE newest > {at:String}) AS any_later
FROM _systems(at = {at:String}, now = {now:String});

-- name: known_systems
-- Stands in for the view _systems, with the rows that snapshot gave.
SELECT row.1 AS system, row.2 AS first_us, row.3 AS as_of_us, row.4 AS horizon_us, row.5 AS end_us, row.6 AS covered
FROM (SELECT arrayJoin(JSONExtract(
    {known_systems:String}, 'Array(Tuple(String, Int64, Int64, Int64, Int64, Array(Tuple(String, Int64, Int64))))'
)) AS row);

-- name: shared_hosts
SELECT pool, others
FROM _shared_hosts(system = {system:String}, since = {since:String}, until = {until:String}, at = {at:String});
