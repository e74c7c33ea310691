-- One row for each stage, and the total, of each attempt of _begun. For the kind group, one for each group's total.
--
-- A fate is as in _begun. What is still open is measured up to its system's horizon and, for a wait, its deadline.
-- cut_short marks a wait that was cancelled or timed out, and its total: left alone, it would have been longer.
CREATE OR REPLACE VIEW _samples AS
WITH (SELECT (groupArray(system), groupArray(horizon_us)) FROM _systems(at = {at:String}, now = {now:String})) AS horizons
SELECT
    system, by, stage, start_time, closed_us + open_us * (fate = 1) AS length_us, fate,
    given_up != '' AND (stage = 'total' OR toString(stage) = given_up) AS cut_short, no_start, lost, approximate, started,
    toUInt64(0) AS never_ran
FROM (
    WITH toString(arrayLast(one -> one != 'killing', stage_names)) AS last_stage
    SELECT
        system, by, start_time, sum_stages, sum_us, sum_fates, has(flags, 'no_start') AS no_start, has(flags, 'lost') AS lost,
        approximate, started,
        if(
            last_stage IN ('blocked', 'queued') AND (outcome IN ('cancellation', 'timeout') OR state IN ('killing', 'killed')), last_stage, ''
        ) AS given_up,
        if(open_since_us = 0, 0, greatest(least(
            horizons.2[indexOf(horizons.1, system)],
            ifNull(if(state IN ('blocked', 'queued'), toUnixTimestamp64Micro(deadline), NULL), 9000000000000000)
        ) - open_since_us, 0)) AS open_us
    FROM _begun(
        kind = {kind:String}, started = {started:Bool}, since = {since:String}, until = {until:String},
        system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
        attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String},
        keys = {keys:Array(String)}, tz = {tz:String}, hosts = {hosts:Array(String)}, outcomes = {outcomes:Array(String)}
    )
)
ARRAY JOIN sum_stages AS stage, sum_us AS closed_us, sum_fates AS fate
UNION ALL
SELECT * FROM _group_lengths(
    kinds = [if({kind:String} = 'group', 'job', '')], started = {started:Bool}, since = {since:String}, until = {until:String},
    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}, now = {now:String},
    keys = {keys:Array(String)}, tz = {tz:String}, hosts = {hosts:Array(String)}, outcomes = {outcomes:Array(String)}
);
