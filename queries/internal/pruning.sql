-- What `lifecycle prune` reads. docs/operations.md says what goes and what stays.

-- name: removable
-- One row for each entity that can go, and for each such note of a pool, with the digests of its events. It reads all
-- systems' attempts, since a job may run as another system's.
WITH
    toDateTime64({cut:String}, 6, 'UTC') AS cut,
    toUnixTimestamp64Micro(cut) AS cut_us,
    -- Answers look back so far for hosts that pools share, and for jobs whose end has no time.
    cut - INTERVAL 7 DAY AS week_before,
    known AS (
        SELECT
            toString(system) AS system, toString(kind) AS kind, id, pool, group_id, host, parent, needs, runs_as, flags,
            start_time, end_time, ifNull(end_time >= cut, true) AS goes_on, ifNull(end_time, cut) AS there_until,
            state = 'killed' OR has(stage_names, 'killing') AS was_killed,
            arrayExists((stage, entered) -> stage = 'running' AND entered < cut, stage_names, stage_starts) AS had_run,
            multiIf(kind = 'worker', id, kind = 'job' AND NOT hasAll(['blocked', 'queued', 'killing'], stage_names), host, '') AS machine
        FROM _attempts_with_stages
    ),
    workers_across AS (
        SELECT system, id FROM known WHERE kind = 'worker' GROUP BY system, id HAVING min(start_time) < cut AND max(goes_on)
    ),
    last_week AS (SELECT * FROM known WHERE NOT goes_on AND end_time >= week_before),
    staying AS (
        -- What goes on, and all that it names.
        SELECT named.1 AS system, named.2 AS kind, named.3 AS id
        FROM (SELECT * FROM known WHERE goes_on) AS later
        ARRAY JOIN arrayConcat(
            [
                (later.system, later.kind, later.id), (later.system, 'worker', host), (later.system, 'worker', parent),
                (runs_as.system, 'job', runs_as.id)
            ],
            arrayMap(need -> (later.system, 'job', need), needs)
        ) AS named
        UNION ALL
        -- A killed job is not gone before its carrier is.
        SELECT system, kind, id FROM known
        WHERE kind = 'job' AND was_killed AND (runs_as.system, runs_as.id) IN (
            SELECT system, id FROM known
            WHERE kind = 'job' AND goes_on AND id IN (SELECT runs_as.id FROM known WHERE kind = 'job' AND was_killed AND NOT goes_on)
        )
        UNION ALL
        -- The rest of a group that goes on, unless it is one that never ends, as a cycling workflow is.
        SELECT system, kind, id FROM known
        WHERE kind = 'job' AND NOT goes_on AND sipHash64(system, group_id) IN (
            SELECT sipHash64(system, group_id) AS one_group FROM known
            WHERE kind = 'job' AND group_id != ''
            GROUP BY one_group
            HAVING max(goes_on) AND countIf(NOT goes_on) BETWEEN 1 AND 10000
        )
        UNION ALL
        -- That a pool has had a worker.
        SELECT system, kind, argMax(id, (there_until, id)) FROM known
        WHERE kind = 'worker' AND start_time < cut
        GROUP BY system, kind, pool
        UNION ALL
        -- That a pool whose first worker came later did not begin empty.
        SELECT system, kind, argMax(id, (there_until, id)) FROM known
        WHERE kind = 'job' AND had_run AND (system, pool) IN (
            SELECT system, pool FROM known WHERE kind = 'worker' GROUP BY system, pool HAVING min(start_time) >= cut
        )
        GROUP BY system, kind, pool
        UNION ALL
        -- That a worker has been used.
        SELECT system, kind, argMax(id, (there_until, id)) FROM known
        WHERE kind = 'job' AND (had_run OR NOT goes_on) AND (system, host) IN workers_across
        GROUP BY system, kind, host
        UNION ALL
        -- That pools share a host.
        SELECT system, kind, argMax(id, (there_until, id)) FROM last_week
        WHERE pool != '' AND machine != '' AND (system, machine) IN (
            SELECT system, machine FROM known
            WHERE pool != '' AND there_until >= week_before AND machine IN (SELECT machine FROM last_week)
            GROUP BY system, machine
            HAVING min(pool) != max(pool)
        )
        GROUP BY system, kind, machine, pool
        UNION ALL
        -- That slots which look free may still have been held.
        SELECT system, kind, id FROM last_week WHERE kind = 'job' AND hasAny(flags, ['lost', 'end_unknown'])
        UNION ALL
        -- Its events past the limit stay, and on their own they would be a false history.
        SELECT system, kind, id FROM _past_limit WHERE received_at >= cut
    ),
    -- Rules most later ids out early, in a set whose size has a limit.
    old_ids AS (
        SELECT toUInt32(cityHash64(id) % 2000000) FROM _events
        WHERE kind != 'pool' AND time < cut AND ({system:String} = '' OR system = {system:String})
    ),
    -- Whether an open job may have moved on unseen, and whether a worker was never used, depends on all of its time.
    (
        SELECT minMap(map(system, toUnixTimestamp64Micro(start_time))) FROM known
        WHERE start_time < cut AND (
            (kind = 'job' AND end_time IS NULL)
            OR (kind = 'worker' AND goes_on AND (system, id) NOT IN (
                SELECT system, host FROM known WHERE kind = 'job' AND (had_run OR NOT goes_on) AND (system, host) IN workers_across
            ))
        )
    ) AS periods_matter_us,
    notes AS (
        SELECT
            toString(system) AS system, toString(id) AS id, digest, toString(note) AS note, until_us,
            greatest(toUnixTimestamp64Micro(time), if(note = 'reported_pending', 0, until_us)) AS reach_us
        FROM _notes FINAL
        WHERE time < cut AND ({system:String} = '' OR system = {system:String})
    )
SELECT system, kind, id, groupUniqArrayIf(digest, is_old) AS digests, false AS is_superseded
FROM (
    SELECT
        toString(system) AS system, toString(kind) AS kind, id, digest, time < cut AS is_old, NOT is_old AS stays,
        line LIKE '%"state":"%' AS has_state, toUInt64(0) AS folded
    FROM _events
    PREWHERE kind != 'pool' AND toUInt32(cityHash64(id) % 2000000) IN old_ids
    UNION ALL
    SELECT toString(system), toString(kind), id, 0, false, false, false, version % 4294967296 FROM _attempts_by_day
    WHERE toUInt32(cityHash64(id) % 2000000) IN old_ids
    UNION ALL
    SELECT system, kind, id, 0, false, true, false, 0 FROM staying WHERE id != '' AND toUInt32(cityHash64(id) % 2000000) IN old_ids
)
WHERE {system:String} = '' OR system = {system:String}
GROUP BY system, kind, id
-- An event that is not folded yet may open an attempt.
HAVING NOT max(stays) AND notEmpty(digests) AND (max(folded) >= length(digests) OR NOT max(has_state))
UNION ALL
SELECT system, 'pool', id, [digest], id = '*' AND note IN ('pruned', 'restored') AS is_superseded FROM notes
WHERE note != 'max_slots'
    AND reach_us < multiIf(
        is_superseded, cut_us + 1,
        note = 'shares_hosts', if(until_us = 0, 0, toUnixTimestamp64Micro(week_before)),
        note IN ('covered', 'partial') AND periods_matter_us[system] > 0, periods_matter_us[system],
        cut_us
    )
    -- The last of these still stands, or says where the records end.
    AND (system, id, note, reach_us) NOT IN (
        SELECT system, id, note, max(reach_us) FROM notes WHERE note IN ('reported_pending', 'covered', 'partial')
        GROUP BY system, id, note
    );

-- name: listed
SELECT system, kind, id, digests, is_superseded FROM _pruning WHERE run = {run:String};

-- name: counts
-- Of the rows of removable or listed. The notes of earlier prunings go only where a new one takes their place.
SELECT
    system, sumMap(map(toString(kind), toUInt64(NOT is_superseded))) AS by_kind, sum(length(digests)) AS events,
    groupArrayIf(concat(kind, ' ', id, ' of ', system), (system, kind, id) IN (SELECT system, kind, id FROM _large_entities)) AS large
FROM ($rows)
GROUP BY system
HAVING NOT min(is_superseded)
ORDER BY system
SETTINGS max_bytes_before_external_group_by = 200000000, max_threads = 2;

-- name: list
INSERT INTO _pruning (run, system, kind, id, digests, is_superseded)
SELECT {run:String}, * FROM ($rows)
SETTINGS max_bytes_before_external_group_by = 200000000, max_threads = 2, min_insert_block_size_bytes = 30000000;

-- name: old_rejects
-- Events past the limit are part of their entity's history, and answers warn of them, so they go only with it. `going` names
-- the large entities that are about to be removed.
SELECT count() FROM _rejects FINAL
WHERE received_at < {cut:String} AND ({system:String} = '' OR system = {system:String}) AND (system, origin, digest) NOT IN (
    SELECT system, origin, digest FROM _past_limit WHERE NOT has({going:Array(String)}, concat(kind, ' ', id, ' of ', system))
);

-- name: reach
-- Each system's newest event before the cut, how far its records go, and the number of its last pruning.
SELECT
    system, maxIf(time, time < {cut:String}) AS newest_before,
    greatest(max(time), any(stated)) AS records_end, toUInt32(any(number)) AS last_number
FROM _events
LEFT JOIN (
    SELECT
        system, fromUnixTimestamp64Micro(maxIf(until_us, note IN ('covered', 'partial', 'pruned')), 'UTC') AS stated,
        maxIf(value, pool = '*' AND note IN ('pruned', 'restored')) AS number
    FROM _pool_notes
    GROUP BY system
) AS notes USING (system)
GROUP BY system;

-- name: next_listed
SELECT DISTINCT id FROM (
    SELECT id FROM _pruning
    WHERE run = {run:String} AND system = {system:String} AND kind = {kind:String} AND id > {after:String}
    ORDER BY run, system, kind, id LIMIT 20000
)
ORDER BY id;

-- name: heard_of_again
SELECT DISTINCT system, kind, id FROM _events
WHERE kind != 'pool' AND (system, kind, id) IN (
    SELECT system, kind, id FROM _pruning WHERE run = {run:String} AND cityHash64(id) % {shares:UInt32} = {share:UInt32}
);

-- name: old_hours
has({systems:Array(String)}, system) AND time < toStartOfHour(toDateTime64({cut:String}, 6, 'UTC')) + INTERVAL 1 HOUR;

-- name: mark
SELECT argMax(value, written_at) FROM _state WHERE key = 'pruned';

-- name: from_pruned_events
-- The entities with a recent row that begins before their events do, or counts more than there are.
WITH recent AS (
    SELECT system, kind, id, minIfOrNull(start_time, state != '') AS began, max(version % 4294967296) AS folded
    FROM _attempts_by_day
    WHERE folded_at >= now64(6) - toIntervalSecond({within_s:UInt32})
    GROUP BY system, kind, id
)
SELECT system, kind, id FROM recent
LEFT JOIN (
    SELECT system, kind, id, min(time) AS first, uniqExact(digest) AS events FROM _events
    WHERE (kind, id) IN (SELECT kind, id FROM recent)
    GROUP BY system, kind, id
) AS stored USING (system, kind, id)
WHERE folded > events OR began < first;
