-- Are killed jobs really gone? One row for each attempt that was killed or is being, the worst first.
--
-- declared is the attempt's own end, and gone the later of that and the end of the job that it runs as (its carrier).
-- lag runs from the first killing, else from declared, to gone. overlap runs from the retry's running to gone.
-- An attempt that is not gone has still_there in place of lag, and its overlap so far: up to the horizon of the system
-- that still has it. One whose carrier the store does not have has neither. A carrier named without an attempt is there
-- until all of its attempts have ended.
WITH
    (SELECT CAST(groupArray((system, horizon_us)) AS Map(String, Int64)) FROM _systems(at = {at:String}, now = {now:String})) AS horizons,
    -- Any version of a row can make its id a candidate, which needs no FINAL.
    -- A carrier may outlive its job, and so bring it into the period.
    state = 'killed' OR has(stage_names, 'killing') OR notEmpty(earlier.since) AS may_be_killed,
    (
        SELECT (groupUniqArray(id), groupUniqArray(carrier_id)) FROM (
            SELECT id, runs_as.id AS carrier_id, system, pool FROM _attempts_by_day
            WHERE kind = 'job' AND there_until >= {since:String} AND first_time < {until:String} AND may_be_killed
                AND day <= toDate(least(toDateTime64({until:String}, 6, 'UTC'), toDateTime64({at:String}, 6, 'UTC')))
            UNION ALL
            SELECT id, runs_as.id, system, pool FROM _attempts_by_day WHERE kind = 'job' AND has_carrier AND may_be_killed
        )
        WHERE ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
    ) AS candidates,
    killed AS (
        SELECT
            system, id, attempt, pool, name, runs_as.system AS carrier_system, runs_as.id AS carrier_id,
            ifNull(runs_as.attempt, 0) AS carrier_attempt, approximate AS own_approximate,
            -- A kill that sent the attempt back to the queue is over.
            arrayLastIndex(stage -> stage IN ('blocked', 'queued'), stage_names) AS last_wait,
            arrayFirstOrNull(
                (start, stage) -> stage = 'killing', arraySlice(stage_starts, last_wait + 1), arraySlice(stage_names, last_wait + 1)
            ) AS requested,
            end_time AS declared, group_id, attrs, state, host, outcome,
            groupArray((arrayFirstOrNull((start, stage) -> stage = 'running', stage_starts, stage_names), end_time))
                OVER (PARTITION BY system, id ORDER BY attempt ROWS BETWEEN 1 FOLLOWING AND 100 FOLLOWING) AS later,
            -- An import can give an earlier run a later number. One that was over before this attempt began is no retry.
            arrayReduce('min', arrayMap(
                run -> if(run.2 <= start_time AND NOT has(flags, 'no_start'), NULL, run.1), later
            )) AS retried
        FROM _attempts_as_of(at = {at:String})
        WHERE kind = 'job' AND ({system:String} = '' OR system = {system:String})
            AND (start_day, id) IN (SELECT toDate(time), id FROM _events WHERE kind = 'job' AND id IN (SELECT arrayJoin(candidates.1)))
    ),
    carriers AS (
        SELECT
            system AS carrier_system, id AS carrier_id, arrayJoin([0, attempt]) AS carrier_attempt, true AS known,
            if(count(end_time) = count(), max(end_time), NULL) AS carrier_end,
            argMax(approximate, end_time) AS carrier_approximate
        FROM _attempts_as_of(at = {at:String})
        WHERE kind = 'job'
            AND (start_day, id) IN (SELECT toDate(time), id FROM _events WHERE kind = 'job' AND id IN (SELECT arrayJoin(candidates.2)))
        GROUP BY carrier_system, carrier_id, carrier_attempt
    ),
    joined AS (
        SELECT
            *, ifNull(requested, declared) AS began, declared IS NULL OR (known AND carrier_end IS NULL) AS is_there,
            carrier_id != '' AND NOT known AND declared IS NOT NULL AS is_unknown,
            greatest(
                ifNull(declared, fromUnixTimestamp64Micro(horizons[system], 'UTC')),
                ifNull(carrier_end, fromUnixTimestamp64Micro(known * horizons[carrier_system], 'UTC'))
            ) AS last_seen
        FROM killed
        LEFT JOIN carriers USING (carrier_system, carrier_id, carrier_attempt)
        WHERE requested IS NOT NULL OR state = 'killed'
    ),
    greatest(ifNull(dateDiff('microsecond', retried, last_seen), 0), 0) / 1e6 AS seen_overlap
SELECT
    system, id, attempt, requested, declared,
    if(is_there OR is_unknown, NULL, last_seen) AS gone,
    dateDiff('microsecond', began, gone) / 1e6 AS lag,
    if(is_unknown AND retried IS NOT NULL AND seen_overlap = 0, NULL, seen_overlap) AS overlap,
    toBool(gone IS NOT NULL AND (
        ifNull(carrier_approximate, false) OR (own_approximate AND ifNull(declared > carrier_end, true))
    )) AS approximate,
    if(is_there, greatest(dateDiff('microsecond', began, last_seen), 0) / 1e6, NULL) AS still_there,
    carrier_system AS _carrier_system
FROM joined
WHERE began < {until:String} AND (is_there OR last_seen >= {since:String})
    AND ({pool:String} = '' OR pool = {pool:String}) AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
    AND (empty({attr_keys:Array(String)})
        OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)})
    AND (empty({host:Array(String)}) OR has({host:Array(String)}, host))
    AND (empty({outcome:Array(String)}) OR has({outcome:Array(String)}, outcome))
ORDER BY still_there DESC, overlap DESC, lag DESC, began DESC, system, id, attempt
