-- name: open_attempts
-- Those that have not changed their stage since the cutoff. Only what has no end is there in the year 2199.
SELECT system, id, attempt
FROM _attempts_during(
    kind = {kind:String}, system = {system:String}, pool = {pool:String}, since = '2199-01-01', until = '2199-01-01'
)
WHERE stage_starts[-1] < {cutoff:DateTime64(6, 'UTC')};

-- name: last_work
-- When a job last showed that its host was there. Other outcomes may have been declared without the host.
SELECT system, host, max(seen) AS last_seen
FROM (
    SELECT system, host, if(
        outcome IN ('success', 'failure') AND NOT approximate, end_time,
        arrayLastOrNull((start, stage) -> stage IN ('starting', 'running', 'finishing'), stage_starts, stage_names)
    ) AS seen
    FROM _attempts_with_stages
    WHERE kind = 'job' AND host IN $hosts AND ({system:String} = '' OR system = {system:String})
)
WHERE seen IS NOT NULL
GROUP BY system, host;
