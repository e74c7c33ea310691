-- What are a pool's slots doing? One row for each pool and bucket, with the means over the bucket.
--
-- busy is the slots of the pool's jobs from provisioning to their end, at most those of its running workers, and idle
-- is the rest of those. The view _pool_spells has the details.
-- name, group_id and attrs choose pools, never a part of one.
--
-- every_s: the length of a bucket. Buckets are counted from Monday 5 January 1970, UTC.
-- For one instant, give it as since, and one microsecond later as until.
WITH
    {every_s:Int64} * 1000000 AS every_us,
    345600000000 AS monday_us,
    toFloat64(least(next_us, bucket_us + every_us) - greatest(time_us, bucket_us)) AS weight
SELECT
    fromUnixTimestamp64Micro(bucket_us, 'UTC') AS time, system, pool,
    round(avgWeighted(spells.booting, weight), 6) AS booting,
    round(avgWeighted(spells.busy, weight), 6) AS busy,
    round(avgWeighted(spells.idle, weight), 6) AS idle,
    round(avgWeighted(spells.stopping, weight), 6) AS stopping,
    round(avgWeighted(spells.max_slots, weight), 6) AS max_slots,
    max(held > spells.busy) AS _capped,
    max(NOT has_workers AND spells.max_slots IS NOT NULL) AS _assumed
FROM _pool_spells(
    system = {system:String}, pool = {pool:String},
    since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}, now = {now:DateTime64(6, 'UTC')}
) AS spells
ARRAY JOIN range(time_us - (time_us - monday_us) % every_us, next_us, every_us) AS bucket_us
WHERE ({name:String} = '' AND {group_id:String} = '' AND empty({attr_keys:Array(String)})) OR (system, pool) IN (
    SELECT * FROM _pools_with(
        name = {name:String}, group_id = {group_id:String},
        attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)},
        since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}
    )
)
GROUP BY system, pool, bucket_us
ORDER BY system, pool, bucket_us
