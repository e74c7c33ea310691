-- How long does a push take? This gives each group that began in the period: its sums, and those of its attempts that
-- its length and critical path may depend on, as in critical-path.sql. The report walks them back from the last.
--
-- The filters other than system and group_id choose the groups that have such a job, and name also those of that
-- workflow. The figures are of whole groups. slot_hours leaves out the stages that are still open.
WITH
    toDate(least(toDateTime64({since:String}, 6, 'UTC'), toDateTime64('2100-01-01', 6, 'UTC'))) AS period_first_day,
    toDate(least(toDateTime64({until:String}, 6, 'UTC'), toDateTime64('2100-01-01', 6, 'UTC'))) AS period_last_day,
    -- The attempts that those groups have on other days. Any version of a row can make one, which needs no FINAL.
    (
        SELECT groupUniqArray((day, id)) FROM _attempts_by_day
        WHERE kind = 'job' AND day NOT BETWEEN period_first_day AND period_last_day AND group_id IN (
            SELECT group_id FROM _attempts_by_day
            WHERE kind = 'job' AND day BETWEEN period_first_day AND period_last_day AND group_id != ''
                AND there_until >= {since:String} AND first_time < {until:String}
                AND ({system:String} = '' OR system = {system:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
        )
    ) AS on_other_days,
    members AS (
        SELECT
            *, cityHash64(system, group_id) AS group_key, cityHash64(group_key, id) AS job,
            toUnixTimestamp64Micro(start_time) AS start_us, toUnixTimestamp64Micro(end_time) AS end_us,
            greatest(start_us, toUnixTimestamp64Micro(stage_starts[arrayFirstIndex(stage -> stage != 'blocked', stage_names)])) AS ready_us
        FROM _spent(
            waiting = false, since = '1970-01-01', until = '2200-01-01', at = {at:String}, system = {system:String},
            group_id = {group_id:String}, pool = '', name = '', attr_keys = [], attr_values = [], keys = [], tz = 'UTC', hosts = [], outcomes = []
        )
        WHERE group_id != ''
            AND (start_day BETWEEN period_first_day AND period_last_day OR (start_day, id) IN (SELECT arrayJoin(on_other_days)))
    ),
    sums AS (
        WITH
            -- Any other attempt is for the report to judge.
            end_us IS NOT NULL AND NOT end_unknown AND (started OR ifNull(deadline > end_time, true)) AS ended_plainly,
            attempt = 1 AND attrs['commit'] != '' AND name != '' AND outcome != 'skip' AS may_be_rerun
        SELECT
            groupArray(job) AS all_jobs, groupArray(if(ended_plainly, assumeNotNull(end_us), 0)) AS ends_us, groupArray(ready_us) AS readies_us,
            groupArrayIf(job, NOT ended_plainly) AS unusual, groupUniqArrayArray(arrayMap(need -> cityHash64(group_key, need), needs)) AS needed,
            min(start_us) AS began_us, countIf(has_failed) AS failed,
            if(max(attrs['workflow']) = '', min((start_us, name)).2, max(attrs['workflow'])) AS title,
            groupArrayIf(cityHash64(name, attrs['commit']), may_be_rerun) AS works, groupArrayIf(start_us, may_be_rerun) AS work_starts_us,
            groupArrayIf(ifNull(end_us, 9000000000000000), may_be_rerun) AS work_ends_us,
            sum(held_us * toFloat64(slots)) / 3.6e9 AS slot_hours
        FROM members
        GROUP BY group_key
        HAVING min(start_time) >= {since:String} AND min(start_time) < {until:String} AND max(
            ({pool:String} = '' OR pool = {pool:String}) AND ({name:String} = '' OR name = {name:String} OR attrs['workflow'] = {name:String})
            AND (empty({attr_keys:Array(String)}) OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)})
            AND (empty({host:Array(String)}) OR has({host:Array(String)}, host))
            AND (empty({outcome:Array(String)}) OR has({outcome:Array(String)}, outcome))
        )
    ),
    -- Where there are no needs, a job may have waited for one that was the last to end before it was ready. Ends are even
    -- marks and times of readiness odd ones, so those are the ends whose next higher mark is odd.
    marked AS (
        WITH
            arrayMax(readies_us) * empty(needed) AS last_ready_us,
            arrayMap((end_us, ready_us) -> ready_us < end_us AND end_us <= last_ready_us, ends_us, readies_us) AS is_early,
            arrayMap(us -> 2 * us, arrayFilter((us, early) -> early, ends_us, is_early)) AS end_marks,
            arrayMin(end_marks) AS first_mark,
            arrayFilter(mark -> first_mark > 0 AND mark > first_mark, arrayMap(us -> 2 * us + 1, readies_us)) AS ready_marks
        SELECT
            *, arrayMax(ends_us) AS last_end_us, arrayUniq(all_jobs) AS jobs, arrayConcat(end_marks, ready_marks) AS marks,
            arrayResize(arrayFilter((job, early) -> early, all_jobs, is_early), length(marks)) AS marked_jobs
        FROM sums
    ),
    wanted AS (
        WITH
            arraySort(marks) AS sorted, arrayShiftLeft(sorted, 1) AS following,
            arrayReverseFill((next, mark) -> next != mark, following, sorted) AS higher,
            -- A rerun began after the first try of its work had ended. Jobs of one name that run side by side are a matrix.
            arraySort(arrayZip(works, work_ends_us, work_starts_us)) AS tries,
            arrayEnumerateUniq(tries.1) AS turns,
            arrayCount(
                (turn, start_us, first_end_us) -> turn > 1 AND start_us >= first_end_us,
                turns, tries.3, arrayFill((end_us, turn) -> turn = 1, tries.2, turns)
            ) AS reruns
        SELECT
            arrayJoin(arrayDistinct(arrayConcat(
                unusual, needed, arrayFilter((job, end_us) -> end_us = last_end_us, all_jobs, ends_us),
                arrayFilter((job, next) -> job != 0 AND next % 2 = 1, arraySort((job, mark) -> mark, marked_jobs, marks), higher)
            ))) AS job,
            began_us, title, jobs, failed, length(all_jobs) - jobs + reruns AS retries, slot_hours, notEmpty(needed) AS has_needs
        FROM marked
    )
SELECT
    system, group_id, began_us, title, jobs, failed, retries, slot_hours, has_needs,
    id, pool, slots, needs, started, holds[-1] AS holding, start_us, ready_us, end_us, toUnixTimestamp64Micro(deadline) AS deadline_us,
    end_unknown, stage_names, arrayMap(time -> toUnixTimestamp64Micro(time), stage_starts) AS stage_starts_us
FROM members
JOIN wanted USING (job)
ORDER BY began_us, system, group_id, id, attempt
