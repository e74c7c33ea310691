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
    if({with_pools:Bool}, [true, false], [true]) AS tables,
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
            greatest(from_us, edges_us[piece]) AS piece_from_us, least(to_us, edges_us[piece + 1]) AS piece_to_us
        FROM spells
        ARRAY JOIN all_taken_us AS spell_from_us, all_freed_us AS spell_to_us
        ARRAY JOIN range(piece_at(from_us), piece_at(greatest(to_us - 1, from_us)) + 1) AS piece
        WHERE (spell_to_us > period_from_us OR spell_from_us >= period_from_us) AND spell_from_us <= period_to_us
            AND spell_from_us < toUnixTimestamp64Micro(toDateTime64({until:String}, 6, 'UTC'))
    ),
    -- A piece counts in a row of each table.
    parts AS (
        WITH (piece_to_us - piece_from_us) / 3.6e9 * NOT is_carried AS hours, {merge_pools:Bool} AND is_asked AS merges
        SELECT
            is_asked, toString(any(system)) AS in_system, if(merges, '', toString(any(pool))) AS in_pool, spans[any(piece)] AS span,
            if(is_asked, any(by), []) AS key_values,
            uniqExactIf(job, NOT is_carried) AS jobs, sum(hours * slots) AS used, sumIf(hours * gpus, gpus BETWEEN 0 AND 1e9) AS gpu_used,
            if(max(outcome != '') OR min(is_open), sumIf(hours * slots, is_wasted), NULL) AS wasted,
            sumIf(greatest(piece_to_us - greatest(piece_from_us, up_from_us), 0) * toFloat64(slots), is_up) AS used_of_up_us, 0. AS up_us,
            quantilesExactInclusiveIf(0.5, 0.9)(wait_us, started_us = piece_from_us AND NOT is_carried) AS waits_us,
            max(is_carried) AS any_carried, max(lacks_hours) AS any_unknown_end, max(outcome = '' AND NOT is_open) AS any_no_outcome,
            max(is_open) AS any_open, if(merges, groupUniqArrayIf(toString(pool), merges), [in_pool]) AS job_pools, emptyArrayString() AS up_pools,
            emptyArrayString() AS assumed_pools, emptyArrayString() AS shared_pools
        FROM pieces
        LEFT JOIN (
            SELECT cityHash64(one.1, one.2, toUInt64(one.3)) AS pool_piece, one.4 AS up_from_us, NOT one.7 AS is_up
            FROM system.one ARRAY JOIN up AS one
        ) AS known USING (pool_piece)
        ARRAY JOIN tables AS is_asked
        GROUP BY is_asked, if(
            is_asked, cityHash64(system, if({merge_pools:Bool}, '', pool), spans[piece], by), cityHash64(system, pool, spans[piece])
        )
        UNION ALL
        -- With no keys, a pool that nobody used has a row too.
        SELECT
            is_asked, one.1 AS in_system, if({merge_pools:Bool} AND is_asked, '', one.2) AS in_pool, spans[one.3] AS span, [], 0, 0, 0, NULL,
            0, sumIf(one.5, NOT one.7), [], 0, 0, 0, 0, [], groupUniqArrayIf(one.2, NOT one.7), groupUniqArrayIf(one.2, one.6 AND NOT one.7),
            groupUniqArrayIf(one.2, one.7)
        FROM system.one ARRAY JOIN up AS one ARRAY JOIN tables AS is_asked
        GROUP BY is_asked, in_system, in_pool, span
    )
SELECT
    is_asked AS _is_asked, span AS _span, in_system AS system, in_pool AS pool, key_values AS by,
    sum(parts.jobs) AS jobs,
    round(sum(used), 6) AS slot_hours,
    round(sum(gpu_used), 6) AS gpu_hours,
    sum(used) / nullIf(sum(sum(used)) OVER (PARTITION BY is_asked, span, system), 0) AS share,
    sum(used_of_up_us) / nullIf(sum(sum(up_us)) OVER (PARTITION BY is_asked, span, system, in_pool), 0) AS utilisation,
    if(jobs = 0, 0, round(sum(wasted), 6)) AS wasted_hours,
    round(maxIfOrNull(waits_us[1], parts.jobs > 0 AND isFinite(waits_us[1]))) / 1e6 AS wait_p50,
    round(maxIfOrNull(waits_us[2], parts.jobs > 0 AND isFinite(waits_us[2]))) / 1e6 AS wait_p90,
    round(sum(used) * {price:Nullable(Float64)}, 6) AS cost,
    max(any_carried) AS _carried, max(any_unknown_end) AS _end_unknown, max(any_no_outcome) AS _no_outcome, max(any_open) AS _open,
    arraySort(groupUniqArrayArray(job_pools)) AS _used, arraySort(groupUniqArrayArray(up_pools)) AS _up,
    arraySort(groupUniqArrayArray(assumed_pools)) AS _assumed, arraySort(groupUniqArrayArray(shared_pools)) AS _shares_hosts
FROM parts
GROUP BY is_asked, span, system, in_pool, by
ORDER BY span, system, slot_hours DESC, pool, by
