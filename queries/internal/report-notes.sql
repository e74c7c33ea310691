-- What the store holds, for messages. Only newest and periods run when an answer has rows.

-- name: newest
SELECT system, min(first) AS first_event, max(newest) AS newest_event
FROM _activity
WHERE {system:String} = '' OR system = {system:String}
GROUP BY system
ORDER BY system;

-- name: periods
SELECT system, from_us, to_us
FROM _periods(
    system = {system:String}, since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')},
    now = {now:DateTime64(6, 'UTC')}
);

-- name: values
-- The commonest values of one filter, after the one that was asked for if it exists.
SELECT value
FROM (
    SELECT toString({column:Identifier}) AS value
    FROM (SELECT pool, name, group_id, attrs[{key:String}] AS attr, system FROM _attempts FINAL)
    WHERE {system:String} = '' OR system = {system:String}
    UNION ALL
    SELECT id FROM _events
    WHERE {of_pools:Bool} AND kind = 'pool' AND ({system:String} = '' OR system = {system:String})
)
WHERE value != ''
GROUP BY value
ORDER BY value = {wanted:String} DESC, count() DESC, value
LIMIT 500;

-- name: has_value
-- Without FINAL, so that it stops at the first row.
SELECT count() FROM (
    SELECT 1 FROM (SELECT kind, pool, name, group_id, attrs[{key:String}] AS attr, system FROM _attempts)
    WHERE {column:Identifier} = {wanted:String} AND ({system:String} = '' OR system = {system:String})
    LIMIT 1
);

-- name: has_attr_key
SELECT count() FROM (
    (SELECT 1 FROM _attempts WHERE mapContains(attrs, {key:String}) LIMIT 1)
    UNION ALL
    (SELECT 1 FROM _events WHERE kind = 'pool' AND JSONHas(line, 'attrs', {key:String}) LIMIT 1)
);

-- name: attr_keys
SELECT DISTINCT key AS value
FROM (
    SELECT arrayJoin(mapKeys(attrs)) AS key FROM _attempts
    UNION ALL
    SELECT arrayJoin(JSONExtractKeys(line, 'attrs')) FROM _events WHERE kind = 'pool'
)
ORDER BY value
LIMIT 500;

-- name: changes
SELECT time, system, id AS pool, reason FROM events
WHERE kind = 'pool' AND note = 'change'
    AND time >= {since:DateTime64(6, 'UTC')} AND time < {until:DateTime64(6, 'UTC')}
    AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR id = {pool:String})
ORDER BY time DESC, system, pool, reason;
