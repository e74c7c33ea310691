-- Which attempts to send. selection.py fills in each $name with the statement of that name.

-- name: now
SELECT now64(6, 'UTC');

-- name: selected
-- An attempt is due once its entity has been quiet for quiet_s, or for no_start_quiet_s if its start is not known.
-- The two bare bounds on folded_at follow from the rest, and let that column's index be used.
-- An end that is stamped more than a minute after now has not happened yet.
state != '' AND end_time <= now64(6, 'UTC') + INTERVAL 60 SECOND
AND there_until >= {since:DateTime64(6, 'UTC')} AND start_time < {until:DateTime64(6, 'UTC')}
AND folded_at > {due_after:DateTime64(6, 'UTC')} - toIntervalSecond({no_start_quiet_s:UInt32})
AND folded_at <= {due_by:DateTime64(6, 'UTC')}
AND (folded_at + toIntervalSecond(if(has(flags, 'no_start'), {no_start_quiet_s:UInt32}, {quiet_s:UInt32})) AS due_at)
    > {due_after:DateTime64(6, 'UTC')}
AND due_at <= {due_by:DateTime64(6, 'UTC')}
AND (empty({ids:Array(String)}) OR id IN {ids:Array(String)})
AND ({system:String} = '' OR system = {system:String})
AND ({kind:String} = '' OR kind = {kind:String})
AND ({pool:String} = '' OR pool = {pool:String})
AND ({name:String} = '' OR name = {name:String})
AND ({group_id:String} = '' OR group_id = {group_id:String})
AND (empty({attr_keys:Array(String)}) OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)});

-- name: past_last_page
(kind > {after_kind:String} OR (kind = {after_kind:String} AND (
    day > {after_day:Date} OR (day = {after_day:Date} AND id > {after_id:String})
)));

-- name: page_end
-- Any version of a row can make it a candidate, so this needs no FINAL. With nothing new it is all that a poll costs.
SELECT max((kind, day, id)) AS last, count() AS size FROM (
    SELECT kind, day, id FROM _attempts_by_day WHERE $past_last_page AND $selected ORDER BY kind, day, id LIMIT {page_size:UInt32}
);

-- name: in_page
$past_last_page AND (kind < {last_kind:String} OR (kind = {last_kind:String} AND (
    day < {last_day:Date} OR (day = {last_day:Date} AND id <= {last_id:String})
)));

-- name: page
-- Only the candidates are read under FINAL and looked up in _exported, so time and memory follow their number.
WITH candidates AS (SELECT kind, day, id FROM _attempts_by_day WHERE $in_page AND $selected)
SELECT system, kind, id, attempt FROM _attempts_by_day FINAL
WHERE (kind, day, id) IN candidates AND $selected
    AND (system, kind, id, attempt) NOT IN (
        SELECT system, kind, id, attempt FROM _exported WHERE NOT {again:Bool} AND (kind, id) IN (SELECT kind, id FROM candidates)
    )
ORDER BY kind, id, system, attempt;

-- name: count
-- Hashes, because this set holds every attempt ever sent.
SELECT count() FROM _attempts_by_day FINAL
WHERE $selected AND sipHash64(system, kind, id, attempt) NOT IN (
    SELECT sipHash64(system, kind, id, attempt) FROM _exported WHERE NOT {again:Bool}
);
