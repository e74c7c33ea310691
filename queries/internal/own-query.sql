-- What a user's own query reads in place of the views of these names, when it has filters or an instant.
-- $in_period is empty, or the column seconds_in_period.

-- name: attempts
SELECT
    system, kind, id, attempt, name, pool, group_id, host, slots, state, outcome, reason, start_time, end_time, seconds,
    approximate, flags, deadline, needs, parent, runs_as, url, attrs, trace_id$in_period
FROM (SELECT *, true AS is_last FROM ($selected))
WHERE start_time < {until:String};

-- name: stages
SELECT
    system, kind, id, attempt, position, stage, step, start_time, end_time,
    dateDiff('microsecond', start_time, end_time) / 1e6 AS seconds,
    name, pool, group_id, host, slots, state, outcome, reason, approximate, flags, deadline, needs, parent, runs_as,
    url, attrs, trace_id$in_period
FROM (SELECT * EXCEPT (start_time, end_time, seconds) FROM ($selected))
ARRAY JOIN
    arrayEnumerate(stage_names) AS position, stage_names AS stage, stage_steps AS step, stage_starts AS start_time,
    stage_ends AS end_time, arrayMap(place -> place = 1, arrayReverse(arrayEnumerate(stage_names))) AS is_last
WHERE start_time < {until:String} AND ifNull(end_time >= {since:String}, true);

-- name: events
SELECT * FROM _selected_events(
    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, since = {since:String}, until = {until:String}
)
WHERE time <= {at:String};

-- name: rejects
SELECT * FROM _selected_rejects(
    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)},
    since = {since:String}, until = {until:String}, at = {at:String}, now = {now:String}
);

-- name: selected
SELECT * FROM _selected(
    kinds = ['job', 'worker', 'resource', 'loop'], waiting = false, since = {since:String}, until = {until:String},
    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}
);

-- name: in_period
-- What is open counts up to its system's horizon and, for a wait, its deadline.
if(is_last AND sum_fates[-1] = 2, NULL, greatest(0, least(
    toUnixTimestamp64Micro(toDateTime64({period_end:String}, 6, 'UTC')),
    ifNull(toUnixTimestamp64Micro(end_time), least(
        (SELECT CAST(groupArray((system, horizon_us)) AS Map(String, Int64)) FROM _systems(at = {at:String}, now = {now:String}))[system],
        ifNull(if(state IN ('blocked', 'queued'), toUnixTimestamp64Micro(deadline), NULL), 9000000000000000)
    ))
) - toUnixTimestamp64Micro(greatest(start_time, toDateTime64({period_start:String}, 6, 'UTC')))) / 1e6) AS seconds_in_period;
