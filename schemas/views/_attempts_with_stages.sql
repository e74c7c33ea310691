-- attempts, with each attempt's stages as arrays and the table's private columns.
CREATE OR REPLACE VIEW _attempts_with_stages AS
SELECT
    system, kind, id, attempt, name, pool, group_id, host, slots, state, outcome, reason, start_time, end_time,
    (toUnixTimestamp64Micro(end_time) - toUnixTimestamp64Micro(start_time)) / 1e6 AS seconds,
    approximate, flags, deadline, needs, parent, runs_as, url, attrs,
    lower(hex(substring(SHA256(concat(system, char(0), kind, char(0), id)), 1, 16))) AS trace_id,
    stage_names, stage_steps, stage_starts,
    arrayPopFront(arrayPushBack(stage_starts, end_time)) AS stage_ends,
    stage_us, sum_stages, sum_us, sum_fates, open_since_us, earlier, waits_in, day AS start_day
FROM _attempts_by_day FINAL
WHERE state != '';
