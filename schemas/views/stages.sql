CREATE OR REPLACE VIEW stages AS
SELECT
    system, kind, id, attempt, position, stage, step, entered AS start_time, left_at AS end_time,
    (toUnixTimestamp64Micro(left_at) - toUnixTimestamp64Micro(entered)) / 1e6 AS seconds,
    name, pool, group_id, host, slots, state, outcome, reason, approximate, flags, deadline, needs, parent, runs_as,
    url, attrs, trace_id
FROM _attempts_with_stages
ARRAY JOIN
    arrayEnumerate(stage_names) AS position, stage_names AS stage, stage_steps AS step,
    stage_starts AS entered, stage_ends AS left_at;
