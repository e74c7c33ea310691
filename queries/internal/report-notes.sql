-- What the store holds, for the notes of reports. Only any_flagged runs for every answer.

-- name: first_events
SELECT system, min(first) AS first FROM _activity GROUP BY system ORDER BY system;

-- name: future_events
SELECT count() AS events FROM (
    SELECT DISTINCT digest FROM _events WHERE time > {at:String} AND ({system:String} = '' OR system = {system:String})
);

-- name: any_flagged
-- Without FINAL, so that it stops at the first row.
SELECT count() FROM (SELECT 1 FROM _attempts_by_day WHERE hasAny(flags, {flags:Array(String)}) LIMIT 1);

-- name: held_until_unknown
-- For each pool, the jobs that got past waiting and were last seen in the period, with no time for their end.
SELECT system, pool, count() AS attempts
FROM _selected(
    kinds = ['job'], waiting = false, since = {since:String}, until = {until:String}, system = {system:String},
    pool = {pool:String}, name = '', group_id = '', attr_keys = [], attr_values = [], at = {at:String}
)
WHERE started AND sum_fates[-1] = 2 AND end_time < {until:String}
GROUP BY system, pool;

-- name: after_end
-- The changes of state that were stamped after the end of a selected attempt.
WITH ended AS (
    SELECT system, kind, id, attempt, end_time
    FROM _selected(
        kinds = {kinds:Array(String)}, waiting = true, since = '1970-01-01', until = {until:String},
        system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
        attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}
    )
    WHERE (start_day, id) IN (SELECT day, id FROM _attempts_by_day WHERE has(flags, 'after_end')) AND has(flags, 'after_end')
)
SELECT count() AS events, uniqExact(system, kind, id, attempt) AS attempts, min(id) AS example
FROM (
    SELECT system, kind, id, attempt, time FROM events
    WHERE (kind, id) IN (SELECT kind, id FROM _attempts_by_day WHERE has(flags, 'after_end'))
        AND state != '' AND time BETWEEN {since:String} AND {at:String}
) AS later
JOIN ended USING (system, kind, id, attempt)
WHERE time > end_time;

-- name: at_limit
-- The entities of which events were turned away, and whether the filters select them. As in capacity.sql, only the pool
-- selects a worker. An entity no longer counts after its end, if that was let in and was the last heard of it.
WITH
    turned_away AS (
        WITH ifNull(parseDateTime64BestEffortOrNull(JSONExtractString(bytes, 'time'), 6, 'UTC'), received_at) AS time
        SELECT system, kind, id, count() AS events, min(time) AS first, max(time) AS last FROM _past_limit
        WHERE time <= {at:String}
        GROUP BY system, kind, id
    ),
    stored AS (
        SELECT
            toString(system) AS system, toString(kind) AS kind, id, max(there_until) AS last_there,
            max(({pool:String} = '' OR pool = {pool:String} OR has(splitByChar(',', toString(waits_in)), {pool:String})) AND (
                kind IN ('worker', 'resource') OR (
                    ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
                    AND arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)}
                )
            )) AS matches
        FROM _attempts_by_day FINAL
        WHERE (kind, id) IN (SELECT kind, id FROM _large_entities) AND state != ''
        GROUP BY system, kind, id
    )
SELECT
    system, kind, id, events, first,
    matches AND ({system:String} = '' OR system = {system:String})
        AND first < {until:String} AND (last > last_there OR last_there >= {since:String}) AS selected
FROM turned_away
LEFT JOIN stored USING (system, kind, id)
ORDER BY first, system, kind, id;

-- name: sample_end
-- The first end of a stated period that holds a time, or 0.
SELECT min(until_us) AS end_us FROM _pool_notes
WHERE system = {system:String} AND note IN ('covered', 'partial') AND time <= {time:String}
    AND until_us >= toUnixTimestamp64Micro(toDateTime64({time:String}, 6, 'UTC'));

-- name: longest
-- The attempt that spent exactly so long in one of these stages, the earlier in the list the better.
SELECT system, id, indexOf(arrayZip({stages:Array(String)}, {lengths_us:Array(Int64)}), (stage, toInt64(length_us))) AS place
FROM _begun(
    kind = {kind:String}, started = {started:Bool}, since = {since:String}, until = {until:String},
    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String},
    keys = [], tz = 'UTC', hosts = {host:Array(String)}, outcomes = {outcome:Array(String)}
)
ARRAY JOIN CAST(sum_stages AS Array(String)) AS stage, sum_us AS length_us, sum_fates AS fate
WHERE fate = 0 AND place > 0
ORDER BY place, system, id
LIMIT 1;

-- name: values
-- The commonest values of one filter, after the one that was asked for if it exists.
SELECT value
FROM (
    SELECT toString({column:Identifier}) AS value
    FROM (SELECT pool, name, group_id, attrs[{key:String}] AS attr, system FROM _attempts_by_day FINAL)
    WHERE {system:String} = '' OR system = {system:String}
    UNION ALL
    SELECT id FROM _notes
    WHERE {of_pools:Bool} AND ({system:String} = '' OR system = {system:String})
)
WHERE value != ''
GROUP BY value
ORDER BY value = {wanted:String} DESC, count() DESC, value
LIMIT 500;

-- name: has_kind_or_pool
-- Without FINAL, so that the table's projection answers it.
SELECT count() FROM (SELECT kind, pool, system FROM _attempts_by_day WHERE state != '' GROUP BY kind, pool, system)
WHERE {column:Identifier} = {wanted:String} AND ({system:String} = '' OR system = {system:String});

-- name: has_value
-- Without FINAL, so that it stops at the first row.
SELECT count() FROM (
    SELECT 1 FROM (SELECT name, group_id, attrs[{key:String}] AS attr, system FROM _attempts_by_day WHERE state != '')
    WHERE {column:Identifier} = {wanted:String} AND ({system:String} = '' OR system = {system:String})
    LIMIT 1
);

-- name: attr_keys
SELECT DISTINCT key AS value
FROM (
    SELECT arrayJoin(mapKeys(attrs)) AS key FROM _attempts_by_day
    UNION ALL
    SELECT arrayJoin(JSONExtractKeys(line, 'attrs')) FROM _notes
)
ORDER BY value
LIMIT 500;

-- name: changes
SELECT time, system, id AS pool, JSONExtractString(line, 'reason') AS reason FROM _notes FINAL
WHERE note = 'change'
    AND time >= {since:DateTime64(6, 'UTC')} AND time < {until:DateTime64(6, 'UTC')} AND time <= {at:String}
    AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR id = {pool:String})
ORDER BY time DESC, system, pool, reason;
