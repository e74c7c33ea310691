-- Do we keep our promise? One row for each pool, bucket and value of the keys. The period selects attempts by their start.
--
-- An attempt that started after at most within_s in the queue has met it. One that waited longer has missed it, whether
-- it then started, left or still waits. jobs is those two together. waiting counts the rest that may yet start in time.
-- budget_left is the part of the misses that target allows which is not spent. merge_pools: add each system's pools up.
WITH {edges_us:Array(Int64)} AS edges_us, waited_us > {within_s:Float64} * 1e6 AS is_late
SELECT
    fromUnixTimestamp64Micro(roundDown(toUnixTimestamp64Micro(start_time), edges_us), 'UTC') AS time,
    system, if({merge_pools:Bool}, '', in_pool) AS _pool, by,
    met + missed AS jobs,
    countIf(has_started AND wait_seen AND NOT is_late) AS met,
    countIf(is_late) AS missed,
    met / nullIf(jobs, 0) AS share,
    round(1 - missed / nullIf(jobs * (1 - {target:Float64}), 0), 9) AS budget_left,
    countIf(is_waiting AND NOT is_late) AS waiting,
    countIf(NOT wait_seen) AS _unseen, countIf(is_late AND is_waiting) AS _still_waiting,
    countIf(is_late AND NOT has_started AND waits_in != '') AS _shared, arraySort(groupUniqArray(in_pool)) AS _pools
FROM _waits(
    since = {since:String}, until = {until:String}, at = {at:String}, now = {now:String},
    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)},
    keys = {by:Array(String)}, tz = {tz:String}, hosts = {host:Array(String)}, outcomes = {outcome:Array(String)}
)
WHERE start_time >= {since:String} AND start_time < {until:String}
GROUP BY time, system, _pool, by
ORDER BY time, system, _pool, arrayMap(value -> toInt64OrZero(value), by), by
