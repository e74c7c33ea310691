-- Can the events be trusted? One row for each flag that the fold gave, and each cause of rejection. The problem
-- `future` counts the events that are stamped after at, where at is later than now. No other answer uses them.
--
-- Examples are ids for a flag, and origins for a reject. A reject's time is when it was received. It has no pool, name,
-- group or attrs, so those filters leave all rejects out.
SELECT * FROM (
    SELECT
        'flag' AS type, system, kind, toString(flag) AS problem, count() AS count,
        arrayDistinct(groupArraySorted(3)(id)) AS examples
    FROM _selected(
        kinds = ['job', 'worker', 'resource', 'loop'], waiting = false, since = {since:String}, until = {until:String},
        system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
        attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}
    )
    ARRAY JOIN flags AS flag
    WHERE start_time < {until:String}
    GROUP BY system, kind, flag
    UNION ALL
    SELECT 'flag', system, kind, 'future', count(), arrayDistinct(groupArraySorted(3)(id))
    FROM _selected_events(
        system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
        attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, since = {since:String}, until = {until:String}
    )
    WHERE {at:String} > {now:String} AND (SELECT max(newest) FROM _activity) > {at:String} AND time > {at:String}
    GROUP BY system, kind
    UNION ALL
    -- Causes that differ only in the value or the position at fault are one.
    SELECT
        'reject', system, '', replaceRegexpAll(cause, ' [(]got .*?[)](;|$)| at line [0-9]+ column [0-9]+', '\\1') AS problem,
        count(), groupArraySorted(3)(origin)
    FROM _selected_rejects(
        system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
        attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)},
        since = {since:String}, until = {until:String}, at = {at:String}, now = {now:String}
    )
    GROUP BY system, problem
)
ORDER BY count DESC, type, system, kind, problem
