-- When a job whose host is a known worker counts: before that worker was first heard of, and while it runs. One row for
-- each host that the jobs of a period name. A turn is (time, 1) where such a life begins, and (time, -1) where it ends.
-- Two attempts of a worker can overlap, and so can their lives.
CREATE OR REPLACE VIEW _host_lives AS
WITH
    toDate(least(toDateTime64({until:String}, 6, 'UTC'), toDateTime64({at:String}, 6, 'UTC'))) AS last_day,
    there AS (SELECT day, id FROM _attempts_by_day WHERE kind = 'worker' AND there_until >= {since:String} AND day <= last_day),
    -- Each host, and whether its worker was there before its jobs were. Then its attempts at other times do not matter.
    (
        SELECT groupArray((host, came_first)) FROM (
            SELECT host, minIf(time, is_worker) <= minIf(time, NOT is_worker) AND max(is_worker) AS came_first
            FROM (
                SELECT system, host, false AS is_worker, greatest(toDateTime64({since:String}, 6, 'UTC'), if(
                    revised_until = 0, arrayFirst((start, stage) -> stage NOT IN ('blocked', 'queued'), stage_starts, stage_names), first_time
                )) AS time
                FROM _attempts_by_day
                WHERE kind = 'job' AND host != '' AND there_until >= {since:String} AND day <= last_day AND first_time <= {until:String}
                    AND (revised_until != 0 OR NOT hasAll(['blocked', 'queued'], stage_names))
                    AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
                UNION ALL
                SELECT system, id, true, start_time FROM _attempts_by_day FINAL
                WHERE kind = 'worker' AND (day, id) IN there AND state != '' AND start_time <= {at:String}
            )
            GROUP BY system, host
            HAVING NOT min(is_worker)
        )
    ) AS hosts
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
WHERE kind = 'worker' AND id IN (SELECT arrayJoin(hosts.1)) AND (start_day, id) IN (
    SELECT day, id FROM there
    UNION ALL
    SELECT toDate(time), id FROM _events WHERE kind = 'worker' AND id IN (SELECT arrayJoin(arrayFilter(host -> NOT host.2, hosts).1))
)
GROUP BY system, id;
