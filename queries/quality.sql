-- Can the events be trusted? One row for each flag that the fold gave, and each cause of rejection.
--
-- Examples are ids for a flag, and origins for a reject. A reject's time is when it was received. It has no pool, name,
-- group or attrs, so those filters leave all rejects out.
SELECT * FROM (
    SELECT
        'flag' AS type, system, kind, toString(flag) AS problem, count() AS count,
        arrayDistinct(groupArraySorted(3)(id)) AS examples
    FROM _attempts_with_stages
    ARRAY JOIN flags AS flag
    WHERE start_time < {until:DateTime64(6, 'UTC')} AND ifNull(end_time >= {since:DateTime64(6, 'UTC')}, true)
        AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
        AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
        AND (empty({attr_keys:Array(String)})
            OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)})
    GROUP BY system, kind, flag
    UNION ALL
    -- Causes that differ only in the value or the position at fault are one.
    SELECT
        'reject', system, '', replaceRegexpAll(cause, ' [(]got .*?[)](;|$)| at line [0-9]+ column [0-9]+', '\\1') AS problem,
        count(), groupArraySorted(3)(origin)
    FROM rejects
    WHERE received_at >= {since:DateTime64(6, 'UTC')} AND received_at < {until:DateTime64(6, 'UTC')}
        AND ({system:String} = '' OR system = {system:String})
        AND {pool:String} = '' AND {name:String} = '' AND {group_id:String} = '' AND empty({attr_keys:Array(String)})
    GROUP BY system, problem
)
ORDER BY count DESC, type, system, kind, problem
