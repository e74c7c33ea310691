-- When a job whose host is a known worker counts: before that worker was first heard of, and while it runs. One row for
-- each host that the jobs of a period name. A turn is (time, 1) where such a life begins, and (time, -1) where it ends.
-- Two attempts of a worker can overlap, and so can their lives.
CREATE OR REPLACE VIEW _host_lives AS
SELECT
    system, id AS worker,
    arrayConcat(
        [(toInt64(0), 1), (toUnixTimestamp64Micro(min(start_time)), -1)],
        arrayFlatten(arrayMap(life -> [(life.1, 1), (life.2, -1)], groupArrayArray(arrayFilter(
            (life, stage) -> stage = 'running' AND life.2 > toUnixTimestamp64Micro(toDateTime64({since:String}, 6, 'UTC')),
            arrayMap(
                (start, end) -> (toUnixTimestamp64Micro(start), ifNull(toUnixTimestamp64Micro(end), 9000000000000000)),
                stage_starts, stage_ends
            ),
            stage_names
        ))))
    ) AS turns
FROM _attempts_as_of(at = {at:String})
WHERE kind = 'worker' AND id IN (
    SELECT host FROM _attempts_by_day
    WHERE kind = 'job' AND host != '' AND there_until >= {since:String}
        AND (start_time <= {until:String} OR notEmpty(earlier.since))
        AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
)
GROUP BY system, id;
