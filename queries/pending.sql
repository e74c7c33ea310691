-- How many jobs are really waiting at an instant? One row for each pool, beside the queue's own latest figure.
--
-- A job that is still blocked or queued at its deadline is expired, and neither of those. oldest is the seconds that a
-- pending job has been queued. reported speaks of a whole pool, so it is NULL where a row is only a part of one.
--
-- at: the instant. by: columns, or 'attrs.KEY', to split each pool by.
WITH
    {name:String} = '' AND {group_id:String} = '' AND empty({attr_keys:Array(String)})
        AND hasAll(['system', 'pool'], {by:Array(String)}) AS whole_pools,
    facts AS (
        SELECT
            system, pool,
            arrayMap(key -> multiIf(
                key = 'name', name, key = 'group_id', group_id, key = 'slots', toString(slots),
                key = 'attempt', toString(attempt), key = 'step', step, attrs[substring(key, 7)]
            ), {by:Array(String)}) AS part,
            if(stage IN ('blocked', 'queued') AND deadline <= {at:DateTime64(6, 'UTC')}, 'expired', stage) AS status,
            age, NULL AS figure, NULL AS figure_time
        FROM _attempts_at(kinds = ['job'], system = {system:String}, pool = {pool:String}, at = {at:DateTime64(6, 'UTC')})
        WHERE (whole_pools OR stage IN ('blocked', 'queued'))
            AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
            AND (empty({attr_keys:Array(String)})
                OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)})
        UNION ALL
        SELECT
            system, pool, arrayMap(key -> '', {by:Array(String)}), '', 0,
            argMaxIfOrNull(value, turn, note = 'reported_pending'), maxIfOrNull(time, note = 'reported_pending')
        FROM _pool_figures(system = {system:String}, pool = {pool:String})
        WHERE whole_pools AND time <= {at:DateTime64(6, 'UTC')}
        GROUP BY system, pool
    )
SELECT
    system, pool,
    arrayMap((key, value) -> multiIf(key = 'system', system, key = 'pool', pool, value), {by:Array(String)}, part) AS by,
    countIf(status = 'queued') AS pending,
    countIf(status = 'blocked') AS blocked,
    countIf(status = 'expired') AS expired,
    maxIfOrNull(age, status = 'queued') AS oldest,
    max(figure) AS reported,
    any(newest_event) AS as_of,
    max(figure_time) AS _reported_at
FROM facts
LEFT JOIN (SELECT system, max(newest) AS newest_event FROM _activity GROUP BY system) AS systems USING (system)
GROUP BY system, pool, part
ORDER BY pending DESC, system, pool, part
