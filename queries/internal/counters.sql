-- name: happenings
-- What /metrics counts, from since on. Each has a key of its own, which is the same whenever it is asked for, and a
-- figure: a start's wait. That a job still waits is believed only up to settled, since its start may be on the way.
SELECT system, pool, what, detail, groupArray(key) AS keys, groupArrayIf(figure, what = 'started') AS waits_s,
    groupArray(time >= toDateTime64({began:String}, 6, 'UTC')) AS is_recent
FROM (
    SELECT
        toString(system) AS system, pool, if(is_start, 'started', 'overdue') AS what, if(is_start, '', toString(seconds)) AS detail,
        cityHash64(system, id, attempt, what, detail) AS key, seconds AS figure, time
    FROM _wait_marks(since = {since:String}, at = {at:String}, now = {now:String}, system = '', pool = '', bounds_s = {bounds_s:Array(Float64)})
    WHERE NOT is_waiting OR time <= toDateTime64({settled:String}, 6, 'UTC')
    UNION ALL
    SELECT system, pool, 'ended', outcome, cityHash64(system, id, attempt), 0, assumeNotNull(end_time)
    FROM _selected(
        kinds = ['job'], waiting = false, system = '', pool = '', name = '', group_id = '', attr_keys = [], attr_values = [],
        since = {since:String}, until = '2200-01-01', at = {at:String}
    )
    WHERE end_time IS NOT NULL AND outcome != ''
)
GROUP BY system, pool, what, detail;
