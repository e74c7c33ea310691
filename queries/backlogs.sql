-- When was a pool backed up? One row for each spell in which its oldest queued job had waited past a threshold.
--
-- A job is late from the moment it has been queued for that long, until it leaves the queue or reaches its deadline.
-- A spell lasts while any job is late, and end is NULL while it goes on. The period selects spells and never cuts one.
-- `lifecycle report backlogs` adds main_cause, from the sweep that `lifecycle why` makes.
--
-- longer_than_s: the threshold.
WITH
    toUnixTimestamp64Micro({now:DateTime64(6, 'UTC')}) AS now_us,
    waits AS (
        SELECT
            system, pool, id,
            toUnixTimestamp64Micro(entered) AS entered_us,
            toUnixTimestamp64Micro(first_entered) AS queued_us,
            least(ifNull(toUnixTimestamp64Micro(left_at), now_us), ifNull(toUnixTimestamp64Micro(deadline), now_us), now_us) AS left_us,
            greatest(entered_us, queued_us + toInt64(round({longer_than_s:Float64} * 1e6))) AS late_us
        FROM _attempts_with_stages
        ARRAY JOIN
            stage_names AS stage, stage_starts AS entered, stage_ends AS left_at,
            -- Steps in a row are one wait.
            arrayFill(
                (start, this, before) -> this != before, stage_starts, stage_names, arrayPopBack(arrayPushFront(stage_names, ''))
            ) AS first_entered
        WHERE kind = 'job' AND stage = 'queued' AND entered_us < left_us
            AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
            AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
            AND arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)}
    ),
    moments AS (
        SELECT
            system, pool, change.1 AS time_us, sum(change.2) AS more_pending, sum(change.3) AS more_late,
            max(if(change.3 < 0, (left_us - queued_us, id), (0, ''))) AS longest_leaving
        FROM waits
        ARRAY JOIN if(
            late_us < left_us, [(entered_us, 1, 0), (late_us, 0, 1), (left_us, -1, -1)], [(entered_us, 1, 0), (left_us, -1, 0)]
        ) AS change
        GROUP BY system, pool, time_us
    ),
    counts AS (
        SELECT *, sum(more_pending) OVER so_far AS pending, sum(more_late) OVER so_far AS late
        FROM moments
        WINDOW so_far AS (PARTITION BY system, pool ORDER BY time_us ROWS UNBOUNDED PRECEDING)
    ),
    -- Each moment within a spell, and the one that ends it, with the spell's number.
    numbered AS (
        SELECT *, countIf(late = more_late) OVER (PARTITION BY system, pool ORDER BY time_us ROWS UNBOUNDED PRECEDING) AS spell
        FROM counts
        WHERE late > 0 OR more_late < 0
    )
SELECT
    system, pool,
    fromUnixTimestamp64Micro(min(time_us), 'UTC') AS start,
    fromUnixTimestamp64Micro(nullIf(max(time_us), now_us), 'UTC') AS end,
    (max(time_us) - min(time_us)) / 1e6 AS seconds,
    maxIf(pending, late > 0) AS peak_pending,
    max(longest_leaving).1 / 1e6 AS longest_wait,
    max(longest_leaving).2 AS longest_id
FROM numbered
GROUP BY system, pool, spell
HAVING start < {until:DateTime64(6, 'UTC')} AND (end IS NULL OR end > {since:DateTime64(6, 'UTC')})
ORDER BY start, system, pool
