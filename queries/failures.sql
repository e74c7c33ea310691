-- What is flaky, which host is bad, and what does it cost? One row for each value of the keys, the costliest first.
--
-- attempts counts those that succeeded or failed, and the period selects them by their start. lost_hours is the slot-hours
-- of the failed ones. A piece of work is a name on a commit, or else a job. It is flaky if it failed here, and then
-- passed anywhere, in an attempt that began by passes_until. only_hosts: those that are read, or none for all.
--
-- With host among the keys, a host is set against the other hosts that ran alike jobs: of one name and pool, and of one
-- user unless they built a commit. expected is its failures at their rates. The last five columns are the Evidence of
-- suspects.py. They are of first attempts, since broken work that is tried again on one host says no more about the host.
WITH
    indexOf({by:Array(String)}, 'host') AS host_place,
    passes AS (
        SELECT * FROM _selected(
            kinds = ['job'], waiting = false, since = {since:String}, until = {passes_until:String}, at = {at:String},
            system = {system:String}, pool = '', name = '', group_id = '', attr_keys = [], attr_values = []
        )
        WHERE outcome = 'success'
    ),
    retries AS (
        SELECT cityHash64(system, id) AS work, max((assumeNotNull(end_time), attempt)) AS last_ended FROM passes WHERE attempt > 1 GROUP BY work
    ),
    reruns AS (
        SELECT cityHash64(system, name, attrs['commit']) AS work, max(start_time) AS last_began FROM passes
        WHERE attrs['commit'] != '' AND name != ''
        GROUP BY work
    ),
    tries AS (
        WITH attrs['commit'] AS commit
        SELECT
            system, by, has_failed, attempt, end_time, end_unknown, outcome = '' AS no_outcome,
            if(has_failed, held_us * toFloat64(slots), 0) AS slot_us, runs_as.id != '' AS is_carried,
            if(has_failed, cityHash64(system, id), 0) AS as_job,
            if(has_failed AND commit != '' AND name != '', cityHash64(system, name, commit), 0) AS on_commit,
            if(host_place = 0, 0, cityHash64(
                system, name, pool, if(commit = '', attrs['user'], ''), by[host_place] = '',
                arraySlice(by, 1, greatest(host_place - 1, 0)), arraySlice(by, host_place + 1)
            )) AS likeness
        FROM _spent(
            waiting = false, since = {since:String}, until = {until:String},
            system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
            attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String},
            keys = {by:Array(String)}, tz = {tz:String}, hosts = {only_hosts:Array(String)}, outcomes = {outcome:Array(String)}
        )
        WHERE end_time IS NOT NULL AND outcome NOT IN ('cancellation', 'skip') AND start_time >= {since:String} AND start_time < {until:String}
    ),
    cells AS (
        WITH
            NOT no_outcome AS counts,
            -- A job of the same name that ran beside the failed one may be another entry of a matrix.
            retry.last_ended > (assumeNotNull(end_time), attempt) OR rerun.last_began >= assumeNotNull(end_time) AS passed_later
        SELECT
            system, by, likeness, countIf(counts) AS ran, countIf(has_failed) AS bad,
            countIf(counts AND attempt = 1) AS first_ran, countIf(has_failed AND attempt = 1) AS first_bad,
            sum(slot_us) AS lost_us, countIf(no_outcome) AS undecided, countIf(has_failed AND end_unknown) AS untimed,
            countIf(has_failed AND is_carried) AS carried,
            groupArrayIf(if(on_commit = 0, as_job, on_commit), passed_later) AS flaky_work
        FROM tries
        LEFT JOIN retries AS retry ON retry.work = as_job
        LEFT JOIN reruns AS rerun ON rerun.work = on_commit
        GROUP BY system, by, likeness
    ),
    compared AS (
        SELECT
            *, sum(ran) OVER alike - ran AS others_ran, sum(bad) OVER alike - bad AS others_bad,
            sum(first_ran) OVER alike AS all_ran, first_ran / greatest(all_ran, 1) AS part,
            sum(first_bad) OVER alike / greatest(all_ran, 1) AS all_rate,
            first_ran * all_rate * (1 - all_rate) * (all_ran - first_ran) / greatest(all_ran - 1, 1) AS variance
        FROM cells
        WINDOW alike AS (PARTITION BY likeness)
    )
SELECT
    system, by,
    sum(ran) AS attempts,
    sum(bad) AS failed,
    failed / nullIf(attempts, 0) AS rate,
    uniqExactArray(flaky_work) AS flaky,
    round(sum(lost_us) / 3.6e9, 6) AS lost_hours,
    round(sum(if(others_ran > 0, ran * others_bad / others_ran, toFloat64(bad))), 2) AS expected,
    false AS suspect,
    sum(carried) AS _carried, sum(undecided) AS _no_outcome, sum(untimed) AS _end_unknown, sumIf(ran, others_ran = 0) AS _alone,
    sumIf(first_ran, variance > 0) AS _tried, sumIf(first_bad, variance > 0) AS _failed,
    round(sum(first_bad - first_ran * all_rate), 9) AS _excess, round(sum(variance), 9) AS _variance,
    round(sumIf(variance * (1 - 2 * all_rate) * (1 - 2 * part) * all_ran / (all_ran - 2), all_ran > 2), 9) AS _skew
FROM compared
GROUP BY system, by
ORDER BY lost_hours DESC, failed DESC, system, by
