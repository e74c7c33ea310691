-- The attempts of _spent that have a stage. waited_us is the wait so far: where the job has not started, up to its
-- system's horizon and its deadline. A job that waits for any of several pools is in the first that is asked for.
CREATE OR REPLACE VIEW _waits AS
WITH
    (SELECT (groupArray(system), groupArray(horizon_us)) FROM _systems(at = {at:String}, now = {now:String})) AS horizons,
    horizons.2[indexOf(horizons.1, system)] AS known_until_us,
    ifNull(toUnixTimestamp64Micro(deadline), 9000000000000000) AS expires_us
SELECT
    *, first_held > 0 AS has_started, end_time IS NULL AND NOT has_started AND expires_us > known_until_us AS is_waiting,
    if(has_started OR waits_in = '', toString(pool), pools[1]) AS in_pool,
    if(has_started OR NOT waits[-1], wait_us, wait_us - stage_us[-1] + greatest(
        least(ifNull(toUnixTimestamp64Micro(end_time), known_until_us), expires_us) - toUnixTimestamp64Micro(stage_starts[-1]), 0
    )) AS waited_us
FROM _spent(
    waiting = true, since = {since:String}, until = {until:String},
    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String},
    keys = {keys:Array(String)}, tz = {tz:String}, hosts = {hosts:Array(String)}, outcomes = {outcomes:Array(String)}
)
WHERE notEmpty(stage_names) AND ({pool:String} = '' OR in_pool = {pool:String});
