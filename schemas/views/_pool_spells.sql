-- Each pool's slots over a period, which is as in _periods: one row for each spell in which nothing changed. A stage
-- adds its slots when it begins and takes them away when it ends, and running sums give the state in between.
-- Where a pool has had neither a worker nor a max_slots, only busy and queued are known.
CREATE OR REPLACE VIEW _pool_spells AS
WITH
    9000000000000000 AS never_us,
    job_spans AS (
        SELECT
            system, pool, stage, slots, if(stage = 'queued', '', host) AS worker,
            toUnixTimestamp64Micro(entered) AS start_us,
            least(
                ifNull(toUnixTimestamp64Micro(left_at), never_us),
                if(stage = 'queued', ifNull(toUnixTimestamp64Micro(deadline), never_us), never_us)
            ) AS end_us
        FROM _attempts_during(
            kind = 'job', system = {system:String}, pool = {pool:String},
            since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}
        )
        ARRAY JOIN
            stage_names AS stage, stage_starts AS entered, stage_ends AS left_at, arrayEnumerate(stage_names) AS position
        -- A job that is killed while it waits never had a slot.
        WHERE stage != 'blocked' AND (stage != 'killing' OR
            arrayLast(other -> other != 'killing', arraySlice(stage_names, 1, position)) NOT IN ('blocked', 'queued'))
    ),
    -- When a job on a known worker counts: before the worker was first heard of, and while it runs.
    host_lives AS (
        SELECT
            system, id AS worker,
            arraySort(arrayPushFront(
                groupArrayArray(arrayFilter(
                    (life, stage) -> stage = 'running' AND life.2 > toUnixTimestamp64Micro({since:DateTime64(6, 'UTC')}),
                    arrayMap(
                        (entered, left_at) -> (toUnixTimestamp64Micro(entered), ifNull(toUnixTimestamp64Micro(left_at), never_us)),
                        stage_starts, stage_ends
                    ),
                    stage_names
                )),
                (toInt64(0), toUnixTimestamp64Micro(min(start_time)))
            )) AS lives
        FROM _attempts_with_stages
        WHERE kind = 'worker' AND id IN (
            SELECT host FROM _attempts
            WHERE kind = 'job' AND host != ''
                AND there_until >= {since:DateTime64(6, 'UTC')} AND start_time <= {until:DateTime64(6, 'UTC')}
                AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
        )
        GROUP BY system, id
    ),
    -- Two attempts of a worker can overlap, so each life is cut to begin after those before it.
    host_spans AS (
        SELECT system, worker, greatest(life.1, covered_us) AS up_us, life.2 AS down_us, true AS known
        FROM host_lives
        ARRAY JOIN
            lives AS life,
            arrayPopBack(arrayPushFront(arrayReduceInRanges(
                'max', arrayMap(position -> (1, position), arrayEnumerate(lives)), lives.2
            ), 0)) AS covered_us
    ),
    changes AS (
        WITH greatest(start_us, up_us) AS counted_from_us, if(known, least(end_us, down_us), end_us) AS counted_to_us
        SELECT
            system, pool, change.1 AS change_us, if(stage = 'queued', 'queued', 'held') AS what,
            change.2 * toInt64(if(stage = 'queued', 1, slots)) AS delta, NULL AS figure
        FROM (SELECT * FROM job_spans LEFT JOIN host_spans USING (system, worker)) AS joined
        ARRAY JOIN if(counted_from_us < counted_to_us, [(counted_from_us, 1), (counted_to_us, -1)], []) AS change
        UNION ALL
        SELECT system, pool, change.1, stage, change.2 * toInt64(slots), NULL
        FROM _attempts_during(
            kind = 'worker', system = {system:String}, pool = {pool:String},
            since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')}
        )
        ARRAY JOIN stage_names AS stage, stage_starts AS entered, stage_ends AS left_at
        ARRAY JOIN [(toUnixTimestamp64Micro(entered), 1), (ifNull(toUnixTimestamp64Micro(left_at), never_us), -1)] AS change
        UNION ALL
        SELECT system, pool, toUnixTimestamp64Micro(min(start_time)), 'first_worker', 1, NULL
        FROM _attempts FINAL
        WHERE kind = 'worker'
            AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
        GROUP BY system, pool
        UNION ALL
        SELECT system, pool, toUnixTimestamp64Micro(time), 'max_slots', 0, argMax(value, turn)
        FROM _pool_figures(system = {system:String}, pool = {pool:String})
        WHERE note = 'max_slots'
        GROUP BY system, pool, time
    ),
    -- What came before the period happens at its start, where every pool has a moment.
    moments AS (
        WITH arrayJoin([true, false]) AS real
        SELECT
            system, pool, to_us, if(real, greatest(change_us, from_us), from_us) AS time_us,
            sumIf(delta, real AND what = 'queued') AS more_queued,
            sumIf(delta, real AND what = 'held') AS more_held,
            sumIf(delta, real AND what = 'booting') AS more_booting,
            sumIf(delta, real AND what = 'running') AS more_running,
            sumIf(delta, real AND what = 'stopping') AS more_stopping,
            sumIf(delta, real AND what = 'first_worker') AS first_worker,
            argMaxIf(figure, change_us, real) AS new_max_slots
        FROM changes
        JOIN _periods(
            system = {system:String}, since = {since:DateTime64(6, 'UTC')}, until = {until:DateTime64(6, 'UTC')},
            now = {now:DateTime64(6, 'UTC')}
        ) AS periods USING (system)
        WHERE change_us < to_us
        GROUP BY system, pool, to_us, time_us
    ),
    sums AS (
        SELECT
            system, pool, time_us, leadInFrame(time_us, 1, to_us) OVER ahead AS next_us,
            sum(more_queued) OVER so_far AS queued, sum(more_held) OVER so_far AS held,
            sum(more_booting) OVER so_far AS workers_booting, sum(more_running) OVER so_far AS workers_running,
            sum(more_stopping) OVER so_far AS workers_stopping, sum(first_worker) OVER so_far > 0 AS has_workers,
            anyLast(new_max_slots) OVER so_far AS max_slots
        FROM moments
        WINDOW
            so_far AS (PARTITION BY system, pool ORDER BY time_us ROWS UNBOUNDED PRECEDING),
            ahead AS (PARTITION BY system, pool ORDER BY time_us ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING)
    ),
    if(has_workers, toFloat64(workers_running), max_slots) AS running
SELECT
    system, pool, time_us, next_us, queued, held, has_workers, max_slots,
    if(running IS NULL, NULL, workers_booting) AS booting,
    least(toFloat64(held), ifNull(running, inf)) AS busy,
    running - busy AS idle,
    if(running IS NULL, NULL, workers_stopping) AS stopping
FROM sums;
