-- When each pool's first worker event came. The pool began empty if that was a request, and no job ran before it.
-- That matters only to a period that begins earlier, and is looked up only for one.
CREATE OR REPLACE VIEW _first_workers AS
WITH
    -- The earliest of all rows' versions. As a rule that worker confirms it, and the pool's others are not read.
    (
        SELECT groupArray((toString(system), toString(pool), first.1, first.2, first.3)) FROM (
            SELECT system, pool, min((first_time, stage_names[1] = 'booting' AND revised_until = 0, id)) AS first
            FROM _attempts_by_day
            WHERE kind = 'worker' AND state != ''
                AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
            GROUP BY system, pool
            HAVING first.1 <= {at:String}
        )
    ) AS likely,
    (
        SELECT groupArray((system, pool)) FROM (
            SELECT row.1 AS system, row.2 AS pool FROM system.one ARRAY JOIN likely AS row
            WHERE row NOT IN (
                SELECT (toString(system), toString(pool), start_time, stage_names[1] = 'booting', id) FROM _attempts_with_stages
                WHERE kind = 'worker' AND empty(earlier.since) AND (start_day, id) IN (SELECT toDate(row.3), row.5 FROM system.one ARRAY JOIN likely AS row)
            )
        )
    ) AS unconfirmed,
    (
        SELECT groupArray((system, pool, first)) FROM (
            SELECT toString(system) AS system, toString(pool) AS pool, min((start_time, stage_names[1] = 'booting')) AS first
            FROM _attempts_as_of(at = {at:String})
            WHERE notEmpty(unconfirmed) AND kind = 'worker' AND has(unconfirmed, (system, pool))
            GROUP BY system, pool
            UNION ALL
            SELECT row.1, row.2, (row.3, row.4) FROM system.one ARRAY JOIN likely AS row WHERE NOT has(unconfirmed, (row.1, row.2))
        )
    ) AS firsts,
    arrayFilter(row -> row.3.2 AND row.3.1 > {since:String}, firsts) AS requested,
    mapFromArrays(arrayMap(row -> concat(row.1, char(0), row.2), requested), requested.3.1) AS requested_at
SELECT row.1 AS system, row.2 AS pool, toUnixTimestamp64Micro(row.3.1) AS first_us, row.3.2 AND (system, pool) NOT IN (
    SELECT system, pool FROM _attempts_as_of(at = {at:String})
    WHERE notEmpty(requested) AND kind = 'job'
        AND (start_day, id) IN (
            SELECT day, id FROM _attempts_by_day
            WHERE notEmpty(requested) AND kind = 'job' AND day <= toDate(arrayMax(requested.3.1))
                AND start_time < requested_at[concat(system, char(0), pool)]
        )
        AND has(stage_names, 'running')
        AND stage_starts[indexOf(stage_names, 'running')] < requested_at[concat(system, char(0), pool)]
) AS began_empty
FROM (SELECT arrayJoin(firsts) AS row);
