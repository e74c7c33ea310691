-- The groups that began in the period, each from its first event to its last end, with the columns of _samples.
-- The other filters choose the groups that have such a job, and name also those of that workflow.
--
-- A job that only waited, until it expired or the records ended, does not lengthen its group, and never_ran counts those.
-- The fate is 3 where there is no other job. by has the values of the first job, or of another where it lacks one.
CREATE OR REPLACE VIEW _group_lengths AS
WITH
    toDate(least(toDateTime64({since:String}, 6, 'UTC'), toDateTime64('2100-01-01', 6, 'UTC'))) AS period_first_day,
    toDate(least(toDateTime64({until:String}, 6, 'UTC'), toDateTime64('2100-01-01', 6, 'UTC'))) AS period_last_day,
    (SELECT (groupArray(system), groupArray(horizon_us), groupArray(end_us)) FROM _systems(at = {at:String}, now = {now:String})) AS limits,
    -- The attempts that those groups have on other days. Any version of a row can make one, which needs no FINAL.
    (
        SELECT groupUniqArray((day, id)) FROM _attempts_by_day
        WHERE kind IN {kinds:Array(String)} AND day NOT BETWEEN period_first_day AND period_last_day AND group_id IN (
            SELECT group_id FROM _attempts_by_day
            WHERE kind IN {kinds:Array(String)} AND day BETWEEN period_first_day AND period_last_day AND group_id != ''
                AND there_until >= {since:String} AND first_time < {until:String}
                AND ({system:String} = '' OR system = {system:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
        )
    ) AS on_other_days,
    members AS (
        WITH
            limits.2[indexOf(limits.1, system)] AS horizon_us,
            limits.3[indexOf(limits.1, system)] < horizon_us AS is_silent,
            -- A watcher's records end at its last poll, which counts only once the next is overdue.
            is_silent OR horizon_us < toUnixTimestamp64Micro(toDateTime64({now:String}, 6, 'UTC')) - 300000000 AS records_ended,
            toUnixTimestamp64Micro(end_time) AS ended_us,
            stage_names[-1] IN ('blocked', 'queued') AS waits,
            waits AND ifNull(toUnixTimestamp64Micro(deadline) <= ifNull(ended_us, horizon_us), false) AS expired
        SELECT
            system, group_id, id, by, name, pool, host, outcome, attrs, start_time, started, flags, end_time IS NULL AS is_open,
            sum_stages[-1] AS summed, sum_fates[-1] = 2 AS end_unknown,
            waits AND end_time IS NULL AND records_ended AND NOT expired AS left_waiting,
            started OR NOT (expired OR left_waiting) AS was_seen,
            greatest(toUnixTimestamp64Micro(stage_starts[-1]), multiIf(
                end_unknown, 0, end_time IS NOT NULL, assumeNotNull(ended_us), expired OR left_waiting OR is_silent, 0, horizon_us
            )) AS seen_until_us
        FROM _keyed(
            kinds = {kinds:Array(String)}, waiting = false, since = '1970-01-01', until = '2200-01-01', at = {at:String},
            system = {system:String}, group_id = {group_id:String}, pool = '', name = '', attr_keys = [], attr_values = [],
            keys = {keys:Array(String)}, tz = {tz:String}, hosts = [], outcomes = []
        )
        WHERE group_id != ''
            AND (start_day BETWEEN period_first_day AND period_last_day OR (start_day, id) IN (SELECT arrayJoin(on_other_days)))
    )
SELECT
    system,
    arrayMap(
        (key, first, other) -> multiIf(key = 'name' AND workflow != '', workflow, first != '', first, other),
        {keys:Array(String)}, first_values, other_values
    ) AS by,
    stage, began AS start_time, greatest(last_us - toUnixTimestamp64Micro(began), 0) AS length_us, fate, cut_short,
    unseen AS no_start, false AS lost, false AS approximate, any_started AS started, never_ran
FROM (
    SELECT
        system, min(start_time) AS began, maxIf(seen_until_us, was_seen) AS last_us, max(summed) AS stage,
        argMin(by, (start_time, name, id)) AS first_values, maxForEach(by) AS other_values, max(attrs['workflow']) AS workflow,
        multiIf(NOT max(was_seen), 3, max(was_seen AND is_open), 1, max(end_unknown), 2, 0) AS fate,
        max(started) AS any_started, max(left_waiting) OR NOT any_started AS cut_short,
        argMin(has(flags, 'no_start'), start_time) AS unseen, uniqExactIf(id, NOT was_seen) AS never_ran
    FROM members
    GROUP BY system, group_id
    HAVING stage = 'total' AND began >= {since:String} AND began < {until:String} AND (any_started OR NOT {started:Bool}) AND max(
        ({pool:String} = '' OR pool = {pool:String}) AND ({name:String} = '' OR name = {name:String} OR attrs['workflow'] = {name:String})
        AND (empty({attr_keys:Array(String)}) OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)})
        AND (empty({hosts:Array(String)}) OR has({hosts:Array(String)}, host))
        AND (empty({outcomes:Array(String)}) OR has({outcomes:Array(String)}, outcome))
    )
);
