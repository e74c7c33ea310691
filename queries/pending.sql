-- How many jobs are really waiting at an instant? One row for each pool, beside the queue's own latest figure.
--
-- A job that is still blocked or queued at its deadline is expired, and neither of those. oldest is the seconds that a
-- pending job has been queued. reported speaks of a whole pool, so it is NULL where a row is only a part of one.
-- A job that waits for any of several pools is pending in each, and shared counts those.
--
-- by: columns, or 'attrs.KEY', to split each pool by.
WITH
    {name:String} = '' AND {group_id:String} = '' AND empty({attr_keys:Array(String)})
        AND hasAll(['system', 'pool'], {by:Array(String)}) AS whole_pools,
    facts AS (
        SELECT
            system, in_pool AS pool,
            arrayMap(key -> multiIf(
                key = 'name', name, key = 'group_id', group_id, key = 'slots', toString(slots),
                key = 'size', toString(if(slots < 2, slots, toUInt64(exp2(2 * ceil(log2(slots) / 2))))),
                key = 'attempt', toString(attempt), key = 'step', step, attrs[substring(key, 7)]
            ), {by:Array(String)}) AS part,
            if(expired, 'expired', stage) AS status, age, waits_in != '' AS elsewhere_too, in_pool = pools[1] AS is_first,
            NULL AS figure, NULL AS figure_time
        FROM _attempts_at(
            kinds = ['job'],
            system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
            attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}, now = {now:String}
        )
        ARRAY JOIN pools AS in_pool
        WHERE whole_pools OR stage IN ('blocked', 'queued')
        UNION ALL
        SELECT
            system, pool, arrayMap(key -> '', {by:Array(String)}), '', 0, false, false,
            argMaxIfOrNull(value, turn, note = 'reported_pending'), maxIfOrNull(time, note = 'reported_pending')
        FROM _standing_notes(
            notes = ['max_slots', 'reported_pending'], system = {system:String}, pool = {pool:String},
            since = {at:String}, until = {at:String}
        )
        WHERE whole_pools AND time <= {at:String}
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
    fromUnixTimestamp64Micro(any(as_of_us), 'UTC') AS as_of,
    countIf(status = 'queued' AND elsewhere_too) AS shared,
    countIf(status = 'queued' AND is_first) AS _pending, max(figure_time) AS _reported_at
FROM facts
JOIN _systems(at = {at:String}, now = {now:String}) AS systems USING (system)
GROUP BY system, pool, part
ORDER BY pending DESC, system, pool, arrayMap(value -> toInt64OrZero(value), part), part
