-- name: between_samples
-- Where each gap begins, from since_us to until_us, between the periods of which a system has stated anything.
-- With starts and ends each in order, there is one wherever a start comes after the end before it.
SELECT from_us
FROM (
    SELECT arraySort(groupArray(time_us)) AS starts, arraySort(groupArray(until_us)) AS ends FROM _stated_periods
    WHERE system = {system:String} AND time_us <= toUnixTimestamp64Micro(toDateTime64({at:String}, 6, 'UTC'))
)
ARRAY JOIN arrayPopBack(ends) AS from_us, arrayPopFront(starts) AS to_us
WHERE from_us < to_us AND from_us >= {since_us:Int64} AND from_us < {until_us:Int64}
ORDER BY from_us;
