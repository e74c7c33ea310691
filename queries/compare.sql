-- Did a change help? This gives the samples: for each stage and side, the attempts that have left the stage.
--
-- The report then resamples blocks of time, for the confidence intervals. Stages count as in latency.sql.
--
-- With is_split, split is the time between the sides 'before' and 'after', which are compared for each part that the keys in by make.
-- Without, by is one key, whose values are the sides. values: the sides to keep, or empty for all.
-- The period selects attempts by their start.
WITH
    {is_split:Bool} AS is_split,
    toUnixTimestamp64Micro(start_time) / 1e6 AS start_s
SELECT
    if(is_split, by, []) AS part, stage,
    if(is_split, if(start_time < {split:String}, 'before', 'after'), by[1]) AS side,
    count() AS arrived, countIf(fate = 1) AS open, groupArrayIf(start_s, fate != 0) AS other_starts_s, groupUniqArray(system) AS systems,
    groupArrayIf(start_s, fate = 0) AS starts_s, groupArrayIf(length_us / 1e6, fate = 0) AS lengths_s, sum(never_ran) AS never_ran
FROM _samples(
    kind = {kind:String}, started = {started:Bool}, since = {since:String}, until = {until:String},
    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}, now = {now:String},
    keys = {by:Array(String)}, tz = {tz:String}, hosts = {host:Array(String)}, outcomes = {outcome:Array(String)}
)
WHERE empty({values:Array(String)}) OR has({values:Array(String)}, side)
GROUP BY part, stage, side
ORDER BY part, stage, side
