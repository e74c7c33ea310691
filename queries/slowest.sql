-- Which attempts took longest? One row for each, with the seconds of each of its stages and its trace ID.
--
-- As in latency.sql, an attempt counts once it has left the stage, and not where the time of that is unknown.
--
-- stage: the stage to rank by, or 'total'. The period selects attempts by their start.
WITH ranked AS (
    SELECT start_day, id, system, attempt
    FROM _begun(
        kind = {kind:String}, started = {started:Bool}, since = {since:String}, until = {until:String},
        system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
        attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String},
        keys = [], tz = 'UTC', hosts = {host:Array(String)}, outcomes = {outcome:Array(String)}
    )
    ARRAY JOIN sum_stages AS summed, sum_us AS length_us, sum_fates AS fate
    WHERE summed = {stage:String} AND fate = 0
    ORDER BY length_us DESC, system, id, attempt
    LIMIT {limit:UInt32}
)
SELECT
    system, id, attempt, pool, name, outcome,
    mapFromArrays(CAST(sum_stages AS Array(String)), arrayMap((us, fate) -> if(fate = 0, us / 1e6, NULL), sum_us, sum_fates)) AS _stages,
    _stages['total'] AS total, mapFilter((stage, length) -> stage != 'total', _stages) AS stages, trace_id
FROM _attempts_as_of(at = {at:String})
WHERE kind = {kind:String} AND (start_day, id, system, attempt) IN ranked
ORDER BY _stages[{stage:String}] DESC, system, id, attempt
