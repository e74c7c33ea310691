-- When a job whose host is a known worker counts: before that worker was first heard of, and while it runs. One row for
-- each such time of the hosts that the jobs of a period name.
CREATE OR REPLACE VIEW _host_lives AS
-- Two attempts of a worker can overlap, so each life is cut to begin after those before it.
SELECT system, worker, greatest(life.1, taken_us) AS up_us, life.2 AS down_us, true AS is_worker
FROM (
    SELECT
        system, id AS worker,
        arraySort(arrayPushFront(
            groupArrayArray(arrayFilter(
                (life, stage) -> stage = 'running' AND life.2 > toUnixTimestamp64Micro(toDateTime64({since:String}, 6, 'UTC')),
                arrayMap(
                    (start, end) -> (toUnixTimestamp64Micro(start), ifNull(toUnixTimestamp64Micro(end), 9000000000000000)),
                    stage_starts, stage_ends
                ),
                stage_names
            )),
            (toInt64(0), toUnixTimestamp64Micro(min(start_time)))
        )) AS lives
    FROM _attempts_as_of(at = {at:String})
    WHERE kind = 'worker' AND id IN (
        SELECT host FROM _attempts_by_day
        WHERE kind = 'job' AND host != '' AND there_until >= {since:String}
            AND (start_time <= {until:String} OR notEmpty(earlier.since))
            AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
    )
    GROUP BY system, id
)
ARRAY JOIN
    lives AS life,
    arrayShiftRight(arrayReduceInRanges('max', arrayMap(place -> (1, place), arrayEnumerate(lives)), lives.2), 1) AS taken_us;
