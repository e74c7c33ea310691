-- The filters of a user's own query, for those that it has no parameter for. Each of these hides the view of its name.

-- name: attempts
SELECT * FROM attempts
WHERE start_time < {until:DateTime64(6, 'UTC')} AND ifNull(end_time >= {since:DateTime64(6, 'UTC')}, true) AND $filters;

-- name: stages
SELECT * FROM stages
WHERE start_time < {until:DateTime64(6, 'UTC')} AND ifNull(end_time >= {since:DateTime64(6, 'UTC')}, true) AND $filters;

-- name: events
-- Few events repeat their attempt's pool or name, so they are selected through the attempt.
SELECT * FROM events
WHERE time >= {since:DateTime64(6, 'UTC')} AND time < {until:DateTime64(6, 'UTC')} AND (
    ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR kind = 'pool' AND id = {pool:String})
        AND {name:String} = '' AND {group_id:String} = '' AND empty({attr_keys:Array(String)})
    OR (system, kind, id, attempt) IN (SELECT system, kind, id, attempt FROM _attempts_with_stages WHERE $filters)
);

-- name: rejects
SELECT * FROM rejects
WHERE received_at >= {since:DateTime64(6, 'UTC')} AND received_at < {until:DateTime64(6, 'UTC')}
    AND ({system:String} = '' OR system = {system:String})
    AND {pool:String} = '' AND {name:String} = '' AND {group_id:String} = '' AND empty({attr_keys:Array(String)});

-- name: filters
({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
    AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
    AND arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)};
