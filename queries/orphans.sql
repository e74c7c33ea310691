-- Which resources have outlived their workers? One row for each that was not stopped at an instant, the oldest first.
--
-- worker is stopped, or unknown where nothing had been heard of the resource's parent, or it names none. An unknown one
-- counts only after longer_than_s. age is the seconds since the worker stopped, or since the resource came if that is
-- later. A resource takes the pool, group_id and attrs that it does not state from its worker.
WITH
    resources AS (
        SELECT system, id, name, parent, pool, group_id, attrs, stage, came, horizon_us
        FROM _attempts_at(
            kinds = ['resource'], system = {system:String}, pool = '', name = '', group_id = '', attr_keys = [],
            attr_values = [], at = {at:String}, now = {now:String}
        )
        ORDER BY attempt DESC
        LIMIT 1 BY system, id
    ),
    workers AS (
        SELECT
            system, id AS parent, true AS known, countIf(end_time IS NULL) > 0 AS alive, max(end_time) AS stopped_at,
            argMax(pool, attempt) AS worker_pool, argMax(group_id, attempt) AS worker_group,
            argMax(attrs, attempt) AS worker_attrs
        FROM _attempts_as_of(at = {at:String})
        WHERE kind = 'worker' AND (start_day, id) IN (
            SELECT toDate(time), id FROM _events
            WHERE kind = 'worker' AND id IN (SELECT parent FROM _attempts_by_day WHERE kind = 'resource' AND there_until >= {at:String})
        )
        GROUP BY system, id
    )
SELECT
    system, id, name, parent, if(resources.pool = '', worker_pool, resources.pool) AS pool, stage,
    if(known, 'stopped', 'unknown') AS worker,
    greatest(horizon_us - toUnixTimestamp64Micro(greatest(came, ifNull(stopped_at, came))), 0) / 1e6 AS age
FROM resources
LEFT JOIN workers USING (system, parent)
WHERE if(known, NOT alive, age > {longer_than_s:Float64})
    AND ({pool:String} = '' OR pool = {pool:String}) AND ({name:String} = '' OR name = {name:String})
    AND ({group_id:String} = '' OR if(group_id = '', worker_group, group_id) = {group_id:String})
    AND arrayMap(key -> mapUpdate(worker_attrs, attrs)[key], {attr_keys:Array(String)}) = {attr_values:Array(String)}
ORDER BY age DESC, system, id
