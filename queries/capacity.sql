-- What are a pool's slots doing? One row for each pool and bucket, with the means over the bucket.
--
-- busy is the slots of the pool's jobs from provisioning to their end, at most those of its running workers, and idle
-- is the rest of those. idle is the mean over covered time, and unknown if there is none, unless the pool was seen full.
-- The view _pool_spells has the details. name, group_id and attrs choose pools, never a part of one.
--
-- edges_us: the start of each bucket and the end of the last, in microseconds since 1970.
-- For one instant, give it as at, now and since, and one microsecond later as until.
WITH
    {edges_us:Array(Int64)} AS edges_us,
    (us -> transform(roundDown(us, edges_us), edges_us, arrayEnumerate(edges_us), 0)) AS bucket_at,
    toFloat64(least(next_us, edges_us[bucket + 1]) - greatest(time_us, edges_us[bucket])) AS weight
SELECT
    fromUnixTimestamp64Micro(edges_us[bucket], 'UTC') AS time, system, pool,
    round(avgWeighted(spells.booting, weight), 6) AS booting,
    round(avgWeighted(spells.busy, weight), 6) AS busy,
    round(ifNull(avgWeighted(spells.idle, weight), if(max(free) = 0, 0, NULL)), 6) AS idle,
    round(avgWeighted(spells.stopping, weight), 6) AS stopping,
    round(avgWeighted(spells.max_slots, weight), 6) AS max_slots,
    max(held > spells.busy) AS _capped, max(assumed) AS _assumed, max(shares_hosts AND free > 0) AS _shares_hosts
FROM _pool_spells(
    since = {since:String}, until = {until:String}, at = {at:String}, now = {now:String},
    system = {system:String}, pool = {pool:String}
) AS spells
ARRAY JOIN range(bucket_at(time_us), bucket_at(next_us - 1) + 1) AS bucket
WHERE ({name:String} = '' AND {group_id:String} = '' AND empty({attr_keys:Array(String)})) OR (system, pool) IN (
    SELECT system, pool FROM _selected(
        kinds = ['job', 'worker'], waiting = false, since = {since:String}, until = {until:String},
        system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
        attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}
    )
)
GROUP BY system, pool, bucket
ORDER BY system, pool, bucket
