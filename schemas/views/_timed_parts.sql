-- What regressions compares: a row for each stage, and each visit to a step, of the selected jobs that began in the period.
-- A wait counts for any job that started. Other stages count where it succeeded, since a failure may end early, or had
-- one of the outcomes that are asked for. Of a worker, only the boot counts.
--
-- The columns of_* are hashes, and 0 for no pool or name. Waits and boots have no of_name: they go by pool alone.
CREATE OR REPLACE VIEW _timed_parts AS
SELECT
    *, stage, step, length_us, cityHash64(of_system, stage, step) AS of_stage,
    if(stage IN ('queued', 'booting'), 0, name_hash) AS of_name
FROM (
    SELECT
        system, kind, id, attempt, pool, name, host, slots, attrs, start_time, stage_names, stage_starts, sum_stages, sum_us,
        cityHash64(system, kind) AS of_system, if(pool = '', 0, cityHash64(pool)) AS of_pool, if(name = '', 0, cityHash64(name)) AS name_hash,
        sum_fates[-1] = 0 AND ((state = 'completed' AND outcome IN ('success', '')) OR notEmpty({outcomes:Array(String)})) AS succeeded,
        arrayMap(step -> step != '', stage_steps) AS is_step,
        arrayConcat(sum_stages, CAST(arrayFilter((stage, kept) -> kept, stage_names, is_step), toTypeName(sum_stages))) AS stages,
        arrayResize(CAST(arrayFilter((step, kept) -> kept, stage_steps, is_step) AS Array(String)), -length(stages)) AS steps,
        arrayConcat(sum_us, arrayFilter((us, kept) -> kept, stage_us, is_step)) AS lengths_us,
        arrayResize(sum_fates, length(stages)) AS fates
    FROM _keyed(
        kinds = ['job', 'worker'], waiting = false, since = {since:String}, until = {until:String},
        system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
        attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String},
        keys = [], tz = 'UTC', hosts = {hosts:Array(String)}, outcomes = {outcomes:Array(String)}
    )
    WHERE started AND start_time >= {since:String} AND start_time < {until:String}
)
ARRAY JOIN stages AS stage, steps AS step, lengths_us AS length_us, fates AS fate
WHERE fate = 0 AND if(
    stage IN ('queued', 'booting'), step = '',
    -- Jobs with no name may do anything, so their run times say nothing.
    kind = 'job' AND succeeded AND (stage IN ('provisioning', 'starting', 'finishing') OR (stage = 'running' AND name_hash != 0))
);
