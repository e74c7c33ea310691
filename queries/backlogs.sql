-- When was a pool backed up? One row for each spell in which its oldest queued job had waited past a threshold.
--
-- A job is late from the moment it has been queued for that long, until it leaves the queue or reaches its deadline.
-- A spell lasts while any job is late, and end is NULL if it lasts to the horizon. The period selects spells and never
-- cuts one, so this reads all of history. `lifecycle report backlogs` gets the same rows from only as much as the
-- spells reach over, and adds main_cause, from the sweep that `lifecycle why` makes.
--
-- longer_than_s: the threshold. join_within_s: spells that are no further apart are one.
WITH
    (SELECT (groupArray(system), groupArray(horizon_us)) FROM _systems(at = {at:String}, now = {now:String})) AS horizons,
    waits AS (
        SELECT *, greatest(entered_us, queued_us + toInt64(round({longer_than_s:Float64} * 1e6))) AS late_us
        FROM (
            SELECT
                system, in_pool AS pool, id, start_day, end_time, may_be_late, toUnixTimestamp64Micro(entered) AS entered_us,
                toUnixTimestamp64Micro(first_entered) AS queued_us,
                least(
                    ifNull(toUnixTimestamp64Micro(left_at), horizon_us), ifNull(toUnixTimestamp64Micro(deadline), horizon_us), horizon_us
                ) AS left_us,
                ifNull(toUnixTimestamp64Micro(left_at) > horizon_us, true)
                    AND ifNull(toUnixTimestamp64Micro(deadline) > horizon_us, true) AS goes_on
            FROM (
                SELECT
                    system, id, pools, start_day, end_time, deadline, stage_names, stage_starts, stage_ends,
                    horizons.2[indexOf(horizons.1, system)] AS horizon_us,
                    -- The sums by stage rule most jobs out cheaply.
                    open_since_us != 0 OR sum_us[indexOf(sum_stages, 'queued')] >= round({longer_than_s:Float64} * 1e6) AS may_be_late
                FROM _selected(
                    kinds = ['job'], waiting = true, since = '1970-01-01', until = '2200-01-01',
                    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
                    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}
                )
            )
            ARRAY JOIN
                stage_names AS stage, stage_starts AS entered, stage_ends AS left_at,
                -- Steps in a row are one wait.
                arrayFill((start, this, before) -> this != before, stage_starts, stage_names, arrayShiftRight(stage_names, 1))
                    AS first_entered
            ARRAY JOIN pools AS in_pool
            WHERE stage = 'queued'
        )
        WHERE entered_us < left_us
    ),
    -- A late job opens a spell if all that were late before it have left.
    openings AS (
        SELECT *, late_us - toInt64(round({join_within_s:Float64} * 1e6)) > max(left_us) OVER (
            PARTITION BY system, pool ORDER BY late_us, left_us ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS opens
        FROM waits
        WHERE may_be_late AND late_us < left_us
    ),
    -- As one value, so that it is worked out once however often it is used.
    (
        SELECT groupArray((system, pool, from_us, to_us, longest, is_open))
        FROM (
            SELECT system, pool, min(late_us) AS from_us, max(left_us) AS to_us, max((left_us - queued_us, id)) AS longest,
                max(goes_on) AS is_open
            FROM (SELECT *, sum(opens) OVER (PARTITION BY system, pool ORDER BY late_us) AS number FROM openings)
            GROUP BY system, pool, number
        )
        WHERE fromUnixTimestamp64Micro(from_us, 'UTC') < {until:String} AND fromUnixTimestamp64Micro(to_us, 'UTC') > {since:String}
    ) AS found,
    fromUnixTimestamp64Micro(arrayMin(found.3), 'UTC') AS first_spell,
    -- No job of an earlier day was still there, so those days are not read again.
    (SELECT min(day) FROM _attempts_by_day WHERE notEmpty(found) AND kind = 'job' AND there_until > first_spell) AS earliest_day,
    spells AS (
        SELECT spell.1 AS system, spell.2 AS pool, spell.3 AS from_us, spell.4 AS to_us, spell.5 AS longest, spell.6 AS is_open
        FROM (SELECT arrayJoin(found) AS spell)
    ),
    -- Only the jobs that were pending in some spell are counted, which spares sorting all the others.
    moments AS (
        SELECT system, pool, change.1 AS time_us, sum(change.2) AS more_pending
        FROM (
            SELECT waits.system AS system, waits.pool AS pool, entered_us, late_us, left_us
            FROM (
                SELECT system, pool, entered_us, late_us, left_us FROM waits
                WHERE notEmpty(found) AND start_day BETWEEN earliest_day AND toDate(fromUnixTimestamp64Micro(arrayMax(found.4), 'UTC'))
                    AND ifNull(end_time > first_spell, true)
            ) AS waits
            ASOF JOIN spells ON waits.system = spells.system AND waits.pool = spells.pool AND left_us > from_us
            WHERE entered_us < to_us
        )
        ARRAY JOIN [(entered_us, 1), (least(late_us, left_us), 0), (left_us, -1)] AS change
        GROUP BY system, pool, time_us
    ),
    counts AS (
        SELECT system, pool, time_us, sum(more_pending) OVER (PARTITION BY system, pool ORDER BY time_us) AS pending
        FROM moments
    )
SELECT
    counts.system AS system, counts.pool AS pool,
    fromUnixTimestamp64Micro(from_us, 'UTC') AS start,
    fromUnixTimestamp64Micro(if(is_open, NULL, to_us), 'UTC') AS end,
    (to_us - from_us) / 1e6 AS seconds,
    max(pending) AS peak_pending,
    longest.1 / 1e6 AS longest_wait,
    longest.2 AS longest_id
FROM counts
ASOF JOIN spells ON counts.system = spells.system AND counts.pool = spells.pool AND time_us >= from_us
WHERE time_us < to_us
GROUP BY system, pool, from_us, to_us, longest, is_open
ORDER BY start, system, pool
