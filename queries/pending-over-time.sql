-- How many jobs were waiting, over time? One row for each pool and bucket: means over the bucket, and the peak.
--
-- every_s: the length of a bucket. Buckets are counted from Monday 5 January 1970, UTC.
WITH
    {every_s:Int64} * 1000000 AS every_us,
    toFloat64(least(next_us, bucket_us + every_us) - greatest(time_us, bucket_us)) AS weight
SELECT
    fromUnixTimestamp64Micro(bucket_us, 'UTC') AS time, system, pool,
    round(avgWeighted(spells.pending, weight), 6) AS pending,
    max(spells.pending) AS peak,
    round(avgWeighted(spells.blocked, weight), 6) AS blocked,
    round(avgWeighted(spells.expired, weight), 6) AS expired,
    round(avgWeighted(spells.reported, weight), 6) AS reported,
    round(avgWeighted(spells.shared, weight), 6) AS shared
FROM _pool_spells(
    counting = 'of_waits', since = {since:String}, until = {until:String},
    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}, now = {now:String}
) AS spells
ARRAY JOIN range(time_us - (time_us - 345600000000) % every_us, next_us, every_us) AS bucket_us
GROUP BY system, pool, bucket_us
ORDER BY system, pool, bucket_us
