-- _attempts_with_stages, as a store that held only the events up to an instant would give it. Descriptive fields stay
-- the last stated. It goes in steps, because ClickHouse is very slow to plan aliases that are built on each other.
CREATE OR REPLACE VIEW _attempts_as_of AS
WITH
    toDateTime64({at:String}, 6, 'UTC') AS at,
    -- An end that came later is undone. A worker that was down had stopped, for all that was known.
    shortened AS (
        SELECT * EXCEPT (changed, undone, begun, is_down) REPLACE (
            if(undone, transform(
                stage_names[begun], ['provisioning', 'starting', 'booting', 'down'], ['assigned', 'provisioned', 'requested', 'stopped']
            ), state) AS state,
            if(undone, '', outcome) AS outcome,
            if(undone, '', reason) AS reason,
            if(undone, if(is_down, stage_starts[begun], NULL), end_time) AS end_time,
            if(undone, false, approximate) AS approximate,
            if(undone, arrayFilter(flag -> flag NOT IN ('lost', 'end_unknown'), flags), flags) AS flags,
            if(undone, arraySlice(stage_names, 1, begun - is_down), stage_names) AS stage_names,
            if(undone, arraySlice(stage_steps, 1, begun - is_down), stage_steps) AS stage_steps,
            if(undone, arraySlice(stage_starts, 1, begun - is_down), stage_starts) AS stage_starts
        )
        FROM (
            SELECT *, ifNull(end_time > at, true) AS undone, changed OR undone AS differs,
                arrayCount(start -> start <= at, stage_starts) AS begun, stage_names[begun] = 'down' AS is_down
            FROM _attempts_as_folded(at = {at:String})
            WHERE start_time <= at
        )
    ),
    measured AS (
        SELECT *, arrayPopFront(arrayPushBack(stage_starts, end_time)) AS stage_ends,
            if(differs, arrayMap((start, end) -> ifNull(dateDiff('microsecond', start, end), 0), stage_starts, stage_ends), stage_us) AS lengths_us,
            if(empty(stage_names), [], arrayPushBack(arrayDistinct(stage_names), 'total')) AS summed
        FROM shortened
    )
-- Where the row differs, its sums by stage are made again. The table's definition explains them.
SELECT
    * EXCEPT (differs, lengths_us, summed) REPLACE (
        lengths_us AS stage_us,
        if(differs, CAST(summed, toTypeName(sum_stages)), sum_stages) AS sum_stages,
        if(differs, arrayMap(
            stage -> arraySum((us, other) -> if(stage = 'total' OR stage = other, us, 0), lengths_us, stage_names), summed
        ), sum_us) AS sum_us,
        if(differs, arrayMap(stage -> multiIf(
            stage != 'total' AND stage != stage_names[-1], 0, end_time IS NULL, 1, hasAny(flags, ['lost', 'end_unknown']), 2, 0
        ), summed), sum_fates) AS sum_fates,
        if(end_time IS NULL, toUnixTimestamp64Micro(stage_starts[-1]), 0) AS open_since_us
    ),
    dateDiff('microsecond', start_time, end_time) / 1e6 AS seconds
FROM measured;
