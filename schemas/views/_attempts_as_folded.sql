-- The first step of _attempts_as_of. Where a later event has changed the fold's view of an instant, the row is what the
-- fold gave then, and is marked as changed.
CREATE OR REPLACE VIEW _attempts_as_folded AS
WITH toDateTime64({at:String}, 6, 'UTC') AS at
SELECT * EXCEPT was REPLACE (
    if(changed, was.state, state) AS state,
    if(changed, was.outcome, outcome) AS outcome,
    if(changed, was.reason, reason) AS reason,
    if(changed, was.start_time, start_time) AS start_time,
    if(changed, was.end_time, end_time) AS end_time,
    if(changed, was.approximate, approximate) AS approximate,
    if(changed, was.flags, flags) AS flags,
    if(changed, arrayConcat(arraySlice(stage_names, 1, was.kept), was.stage_names), stage_names) AS stage_names,
    if(changed, arrayConcat(arraySlice(stage_steps, 1, was.kept), was.stage_steps), stage_steps) AS stage_steps,
    if(changed, arrayConcat(arraySlice(stage_starts, 1, was.kept), was.stage_starts), stage_starts) AS stage_starts
)
FROM (
    SELECT * EXCEPT (earlier, seconds, stage_ends),
        arrayFirst(entry -> entry.since <= at AND at < entry.until, earlier) AS was,
        was.until > at AS changed
    FROM _attempts_with_stages
);
