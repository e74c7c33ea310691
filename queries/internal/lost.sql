-- name: open_attempts
-- Those that have not changed their stage since the cutoff.
SELECT id, attempt FROM _selected(
    kinds = [{kind:String}], system = {system:String}, pool = {pool:String}, waiting = true, name = '', group_id = '',
    attr_keys = [], attr_values = [], since = {at:String}, until = {at:String}, at = {at:String}
)
WHERE end_time IS NULL AND stage_starts[-1] < {cutoff:String};

-- name: last_work
-- When a job last showed that its host was there. Other outcomes may have been declared without the host.
SELECT host, max(seen) AS last_seen
FROM (
    SELECT host, if(
        outcome IN ('success', 'failure') AND NOT approximate, end_time,
        arrayLastOrNull((start, stage) -> stage IN ('starting', 'running', 'finishing'), stage_starts, stage_names)
    ) AS seen
    FROM _attempts_as_of(at = {at:String})
    WHERE kind = 'job' AND host IN $hosts AND system = {system:String}
)
WHERE seen IS NOT NULL
GROUP BY host;
