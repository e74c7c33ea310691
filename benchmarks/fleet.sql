-- name: jobs
-- Job n is queued n seconds after {end}. The last {pending} before it still wait; all others have ended.
SELECT
    {first:Int64} + number AS n,
    substring(base64URLEncode(sipHash128(n)), 1, 22) AS id,
    concat('pool-', toString(sipHash64(n, 1) % {pools:UInt8})) AS pool,
    concat('test-', toString(sipHash64(n, 2) % 500)) AS name,
    concat('push-', toString(intDiv(n + 100000000, 200))) AS group_id,
    concat(pool, '-host-', toString(sipHash64(n, 3) % 60)) AS host,
    if(sipHash64(n, 4) % 10 = 0, 'failure', 'success') AS outcome,
    n BETWEEN -{pending:Int64} AND -1 AS waits,
    -- Odd microseconds, since the canonical form leaves out a fraction of zero.
    addMicroseconds({end:DateTime64(6, 'UTC')}, n * 1000000 + sipHash64(n, 5) % 500000 * 2 + 1) AS queued,
    addMicroseconds(queued, sipHash64(n, 6) % 300000000 * 2) AS assigned,
    addMicroseconds(assigned, sipHash64(n, 7) % 30000000 * 2) AS running,
    addMicroseconds(running, sipHash64(n, 8) % 800000000 * 2) AS completed
FROM numbers({count:UInt64});

-- name: lines
SELECT change.2 AS at, concat(
    '{"approximate":false,"attempt":1,', change.3, '"id":"', id, '","kind":"job",', change.4, '"seq":0,"state":"',
    change.1, '","system":"ci","time":"', formatDateTime(change.2, '%Y-%m-%dT%H:%i:%S.%fZ'), '","v":1}'
) AS line
FROM $jobs
ARRAY JOIN arraySlice([
    ('queued', queued, concat('"group_id":"', group_id, '",'), concat('"name":"', name, '","pool":"', pool, '",')),
    ('assigned', assigned, concat('"host":"', host, '",'), ''),
    ('running', running, '', ''),
    ('completed', completed, '', concat('"outcome":"', outcome, '",'))
], 1, if(waits, 1, 4)) AS change;

-- name: lines_in_order
SELECT line FROM $lines ORDER BY at;

-- name: id
SELECT id FROM $jobs;

-- name: group_id
SELECT group_id FROM $jobs;

-- name: table
SELECT id, pool, queued, if(waits, NULL, assigned), if(waits, NULL, running), if(waits, NULL, completed) FROM $jobs;

-- name: insert_events
INSERT INTO _events (line) SELECT line FROM $lines;

-- name: attempts
SELECT
    'ci', 'job', id, 1, {revision:UInt64} * 4294967296 + if(waits, 1, 4), name, pool, group_id, if(waits, '', host), 1,
    if(waits, 'queued', 'completed'), if(waits, '', outcome), queued, if(waits, NULL, completed),
    if(waits, ['queued'], ['queued', 'provisioning', 'running']), if(waits, [''], ['', '', '']),
    if(waits, [queued], [queued, assigned, running]), ('', '', NULL)
FROM $jobs;

-- name: insert_attempts
INSERT INTO _attempts_by_day (
    system, kind, id, attempt, version, name, pool, group_id, host, slots, state, outcome, start_time, end_time,
    stage_names, stage_steps, stage_starts, runs_as, day, earlier
)
SELECT *, toDate(queued), [] FROM $attempts;

-- name: insert_released_attempts
INSERT INTO _attempts (
    system, kind, id, attempt, version, name, pool, group_id, host, slots, state, outcome, start_time, end_time,
    stage_names, stage_steps, stage_starts, runs_as
)
SELECT * FROM $attempts;

-- name: sample
SELECT * EXCEPT folded_at FROM _attempts_by_day FINAL WHERE kind = 'job' AND state != '' AND id IN {ids:Array(String)} ORDER BY id;
