-- The attempts of some kinds that were there at an instant, with their stage and step then. entered is when they came
-- into that stage, whatever its steps, and came when they began or last came back. A stage holds its start and not its
-- end, and a worker that is down is not there.
CREATE OR REPLACE VIEW _attempts_at AS
WITH arrayLastIndex(start -> start <= {at:DateTime64(6, 'UTC')}, stage_starts) AS position
SELECT
    system, kind, id, attempt, name, pool, group_id, host, slots, deadline, parent, attrs,
    stage_names[position] AS stage,
    stage_steps[position] AS step,
    stage_starts[arrayLastIndex(other -> other != stage, arraySlice(stage_names, 1, position)) + 1] AS entered,
    dateDiff('microsecond', entered, {at:DateTime64(6, 'UTC')}) / 1e6 AS age,
    stage_starts[arrayLastIndex(other -> other = 'down', arraySlice(stage_names, 1, position)) + 1] AS came
FROM _attempts FINAL
WHERE (kind, id) IN (
        SELECT kind, id FROM _attempts
        WHERE kind IN {kinds:Array(String)}
            AND there_until > {at:DateTime64(6, 'UTC')} AND start_time <= {at:DateTime64(6, 'UTC')}
            AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
    )
    AND there_until > {at:DateTime64(6, 'UTC')} AND position > 0 AND stage != 'down'
    AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String});
