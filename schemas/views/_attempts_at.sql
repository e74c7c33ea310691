-- The selected attempts that were open at an instant, with their stage and step then. age is the seconds in that stage,
-- whatever its steps, up to the system's horizon and, for a wait, its deadline. came is when it began or last came back.
-- pools has more than one entry only while a job waits for any of several.
CREATE OR REPLACE VIEW _attempts_at AS
SELECT
    * EXCEPT (waiting, entered_us, deadline_us) REPLACE (if(waiting, pools, [pool]) AS pools),
    waiting AND deadline_us <= horizon_us AS expired,
    greatest(if(waiting, least(horizon_us, deadline_us), horizon_us) - entered_us, 0) / 1e6 AS age
FROM (
    SELECT
        system, kind, id, attempt, name, pool, pools, waits_in, group_id, host, slots, deadline, parent, attrs, horizon_us,
        stage_names[-1] AS stage, stage_steps[-1] AS step, stage IN ('blocked', 'queued') AS waiting,
        toUnixTimestamp64Micro(stage_starts[
            arrayLastIndex((this, before) -> this != before, stage_names, arrayShiftRight(stage_names, 1))
        ]) AS entered_us,
        ifNull(toUnixTimestamp64Micro(deadline), 9000000000000000) AS deadline_us,
        stage_starts[arrayLastIndex(other -> other = 'down', stage_names) + 1] AS came
    FROM _selected(
        kinds = {kinds:Array(String)}, waiting = true, since = {at:String}, until = '2200-01-01',
        system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
        attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}
    ) AS attempts
    JOIN _systems(at = {at:String}, now = {now:String}) AS systems USING (system)
    WHERE end_time IS NULL AND (waiting OR ({pool:String} = '' OR pool = {pool:String}))
);
