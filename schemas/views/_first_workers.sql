-- When each pool's first worker event came. The pool began empty if that was a request, and no job ran before it.
-- That matters only to a period that begins earlier, and is looked up only for one.
CREATE OR REPLACE VIEW _first_workers AS
WITH
    (
        SELECT groupArray((system, toString(pool), first)) FROM (
            SELECT system, pool, min((start_time, stage_names[1] = 'booting')) AS first
            FROM _attempts_as_of(at = {at:String})
            WHERE kind = 'worker' AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
            GROUP BY system, pool
        )
    ) AS firsts,
    arrayFilter(row -> row.3.2 AND row.3.1 > {since:String}, firsts) AS requested,
    mapFromArrays(arrayMap(row -> concat(row.1, char(0), row.2), requested), requested.3.1) AS requested_at
SELECT row.1 AS system, row.2 AS pool, toUnixTimestamp64Micro(row.3.1) AS first_us, row.3.2 AND (system, pool) NOT IN (
    SELECT system, pool FROM _attempts_as_of(at = {at:String})
    WHERE notEmpty(requested) AND kind = 'job'
        AND id IN (
            SELECT id FROM _attempts_by_day
            WHERE notEmpty(requested) AND kind = 'job' AND start_time < requested_at[concat(system, char(0), pool)]
        )
        AND has(stage_names, 'running')
        AND stage_starts[indexOf(stage_names, 'running')] < requested_at[concat(system, char(0), pool)]
) AS began_empty
FROM (SELECT arrayJoin(firsts) AS row);
