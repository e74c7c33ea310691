-- Who used the machine? One row for each pool, span of time and value of the keys. Hours are cut to the period.
--
-- jobs counts those that held slots, and the waits are of the attempts that started. share is of the system's hours.
-- utilisation is of the slots that were up, over the covered time in which those are known. An attempt that runs as
-- another selected job has no hours of its own, since they are that job's.
--
-- edges_us cuts time into pieces, in none of which coverage changes, and spans numbers each piece's row.
-- attempt_keys: the keys of by that are not of the calendar. merge_pools: add each system's pools up.
-- price: of one slot for one hour, or NULL. with_pools: also give the rows that no keys would, which are not _is_asked.
WITH
    {edges_us:Array(Int64)} AS edges_us,
    {spans:Array(UInt32)} AS spans,
    (us -> transform(roundDown(us, edges_us), edges_us, arrayEnumerate(edges_us), 0)) AS piece_at,
    (
        SELECT (groupArray(system), groupArray(from_us), groupArray(to_us)) FROM _periods(
            system = {system:String}, since = {since:String}, until = {until:String}, at = {at:String}, now = {now:String}
        )
    ) AS periods,
    (
        SELECT groupArray((system, pool, piece, first_us, slot_us, is_assumed, is_shared))
        FROM (
            SELECT
                system, pool, piece, min(time_us) AS first_us, max(assumed) AS is_assumed, max(shares_hosts) AS is_shared,
                sum(ifNull(slots, 0) * (least(next_us, edges_us[piece + 1]) - greatest(time_us, edges_us[piece]))) AS slot_us
            FROM _slots_up(
                system = {system:String}, pool = {pool:String}, since = {since:String}, until = {until:String},
                at = {at:String}, now = {now:String}
            )
            ARRAY JOIN range(piece_at(time_us), piece_at(next_us - 1) + 1) AS piece
            GROUP BY system, pool, piece
        )
    ) AS up,
    carriers AS (
        SELECT cityHash64(system, id) FROM _keyed(
            kinds = ['job'], waiting = false, since = {since:String}, until = {until:String},
            system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
            attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String},
            keys = [], tz = {tz:String}, hosts = {host:Array(String)}, outcomes = {outcome:Array(String)}
        )
        WHERE started AND id IN (
            SELECT runs_as.id FROM _attempts_by_day
            WHERE kind = 'job' AND has_carrier AND there_until >= {since:String} AND first_time < {until:String}
        )
    ),
    -- Telling jobs apart by id is slow. It is needed only for those with several attempts, spells or pieces.
    -- The day's margin is for an attempt that was open at an earlier instant, and has since got an earlier end.
    retried AS (
        SELECT cityHash64(id) FROM _attempts_by_day
        WHERE kind = 'job' AND attempt != 1 AND first_time <= {until:String}
            AND there_until >= toDateTime64({since:String}, 6, 'UTC') - INTERVAL 1 DAY
    ),
    -- A spell is a run of stages in which the job held its slots. A last stage of unknown length is a spell of none.
    spells AS (
        WITH
            indexOf(periods.1, system) AS place,
            arrayMap(time -> toUnixTimestamp64Micro(time), stage_starts) AS starts_us,
            if(end_unknown, starts_us[-1], ifNull(toUnixTimestamp64Micro(end_time), 9000000000000000)) AS end_us,
            arrayFilter((us, held, before) -> held > before, starts_us, holds, arrayShiftRight(holds, 1)) AS taken_us,
            arrayFilter((us, held, after) -> held > after, arrayShiftLeft(starts_us, 1, end_us), holds, arrayShiftLeft(holds, 1)) AS freed_us
        SELECT
            system, pool, by, slots, cityHash64(id) AS job, outcome, has_failed OR outcome IN ('cancellation', 'skip') AS is_wasted,
            end_time IS NULL AS is_open, end_unknown, holds[-1] AND end_unknown AS lacks_hours,
            if(attrs['gpus'] = '', 0, toFloat64OrZero(attrs['gpus'])) AS gpus, wait_us, if(wait_seen, taken_us[1], 0) AS started_us,
            runs_as.id != '' AND cityHash64(runs_as.system, runs_as.id) IN carriers AS is_carried,
            length(taken_us) = 1 AND job NOT IN retried AS is_only_spell,
            periods.2[place] AS period_from_us, periods.3[place] AS period_to_us, taken_us AS all_taken_us, freed_us AS all_freed_us
        FROM _spent(
            waiting = false, since = {since:String}, until = {until:String},
            system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
            attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String},
            keys = {attempt_keys:Array(String)}, tz = {tz:String}, hosts = {host:Array(String)}, outcomes = {outcome:Array(String)}
        )
    ),
    pieces AS (
        WITH greatest(spell_from_us, period_from_us) AS from_us, greatest(least(spell_to_us, period_to_us), from_us) AS to_us
        SELECT
            * EXCEPT (all_taken_us, all_freed_us), piece, cityHash64(system, pool, toUInt64(piece)) AS pool_piece,
            greatest(from_us, edges_us[piece]) AS piece_from_us, least(to_us, edges_us[piece + 1]) AS piece_to_us,
            is_only_spell AND piece_from_us = from_us AND piece_to_us = to_us AS is_whole_job
        FROM spells
        ARRAY JOIN all_taken_us AS spell_from_us, all_freed_us AS spell_to_us
        ARRAY JOIN range(piece_at(from_us), piece_at(greatest(to_us - 1, from_us)) + 1) AS piece
        WHERE (spell_to_us > period_from_us OR spell_from_us >= period_from_us) AND spell_from_us <= period_to_us
            AND spell_from_us < toUnixTimestamp64Micro(toDateTime64({until:String}, 6, 'UTC'))
    ),
    parts AS (
        WITH (piece_to_us - piece_from_us) / 3.6e9 * NOT is_carried AS hours
        SELECT
            toString(any(system)) AS in_system, toString(any(pool)) AS in_pool, spans[any(piece)] AS span, any(by) AS key_values,
            countIf(is_whole_job AND NOT is_carried) AS whole_jobs, groupUniqArrayIf(job, NOT (is_whole_job OR is_carried)) AS split_jobs,
            sum(hours * slots) AS used, sumIf(hours * gpus, gpus BETWEEN 0 AND 1e9) AS gpu_used, sumIf(hours * slots, is_wasted) AS wasted,
            sumIf(greatest(piece_to_us - greatest(piece_from_us, up_from_us), 0) * toFloat64(slots), is_up) AS used_of_up_us, 0. AS up_us,
            groupArrayIf(wait_us, started_us = piece_from_us AND NOT is_carried) AS waits_us,
            max(is_carried) AS any_carried, max(lacks_hours) AS any_unknown_end, max(outcome != '') AS any_outcome,
            max(outcome = '' AND NOT is_open) AS any_no_outcome, max(is_open) AS any_open,
            true AS is_used, false AS any_up, false AS any_assumed, false AS any_shared
        FROM pieces
        LEFT JOIN (
            SELECT cityHash64(one.1, one.2, toUInt64(one.3)) AS pool_piece, one.4 AS up_from_us, NOT one.7 AS is_up
            FROM system.one ARRAY JOIN up AS one
        ) AS known USING (pool_piece)
        GROUP BY cityHash64(system, pool, spans[piece], by)
        UNION ALL
        -- With no keys, a pool that nobody used has a row too.
        SELECT
            one.1, one.2, spans[one.3], [], 0, [], 0, 0, 0, 0, one.5 * NOT one.7, [], 0, 0, 0, 0, 0,
            false, NOT one.7, one.6 AND NOT one.7, one.7
        FROM system.one ARRAY JOIN up AS one
    )
SELECT
    is_asked AS _is_asked, span AS _span, in_system AS system, if({merge_pools:Bool} AND is_asked, '', in_pool) AS pool,
    if(is_asked, key_values, []) AS by,
    sum(whole_jobs) + uniqExactArray(split_jobs) AS jobs,
    round(sum(used), 6) AS slot_hours,
    round(sum(gpu_used), 6) AS gpu_hours,
    sum(used) / nullIf(sum(sum(used)) OVER (PARTITION BY is_asked, span, system), 0) AS share,
    sum(used_of_up_us) / nullIf(sum(sum(up_us)) OVER (PARTITION BY is_asked, span, system, pool), 0) AS utilisation,
    if(jobs > 0 AND max(any_no_outcome) AND NOT max(any_outcome), NULL, round(sum(wasted), 6)) AS wasted_hours,
    round(ifNotFinite((quantilesExactInclusiveArray(0.5, 0.9)(waits_us) AS _waits_us)[1], NULL)) / 1e6 AS wait_p50,
    round(ifNotFinite(_waits_us[2], NULL)) / 1e6 AS wait_p90,
    round(sum(used) * {price:Nullable(Float64)}, 6) AS cost,
    max(any_carried) AS _carried, max(any_unknown_end) AS _end_unknown, max(any_no_outcome) AS _no_outcome, max(any_open) AS _open,
    arraySort(groupUniqArrayIf(in_pool, is_used)) AS _used, arraySort(groupUniqArrayIf(in_pool, any_up)) AS _up,
    arraySort(groupUniqArrayIf(in_pool, any_assumed)) AS _assumed, arraySort(groupUniqArrayIf(in_pool, any_shared)) AS _shares_hosts
FROM parts
ARRAY JOIN if({with_pools:Bool}, [true, false], [true]) AS is_asked
GROUP BY is_asked, span, system, pool, by
ORDER BY span, system, slot_hours DESC, pool, by
