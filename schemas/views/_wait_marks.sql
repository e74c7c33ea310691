-- What became of waits from since on: a row where one ended in a start, and a row where one passed one of bounds_s.
-- seconds is the wait's length in the first, and the bound in the second. Neither changes with what the job does later.
CREATE OR REPLACE VIEW _wait_marks AS
WITH
    arrayMap((total, us, waited) -> total - us * waited, arrayCumSum((us, waited) -> us * waited, stage_us, waits), stage_us, waits) AS before_us,
    arrayLastIndex((us, waited) -> waited AND us <= bound_s * 1e6, before_us, waits) AS passed_in
SELECT
    system, in_pool AS pool, id, attempt, is_waiting, bound_s < 0 AS is_start, if(is_start, waited_us / 1e6, bound_s) AS seconds,
    if(is_start, stage_starts[first_held], addMicroseconds(stage_starts[passed_in], toInt64(bound_s * 1e6) - before_us[passed_in])) AS time
FROM _waits(
    since = {since:String}, until = '2200-01-01', at = {at:String}, now = {now:String}, system = {system:String}, pool = {pool:String},
    name = '', group_id = '', attr_keys = [], attr_values = [], keys = [], tz = 'UTC', hosts = [], outcomes = []
) AS waits_of_jobs
ARRAY JOIN arrayPushFront({bounds_s:Array(Float64)}, -1) AS bound_s
WHERE if(is_start, has_started AND wait_seen, waited_us > bound_s * 1e6) AND time >= toDateTime64({since:String}, 6, 'UTC');
