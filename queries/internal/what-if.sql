-- What one pool did from since to until, for a replay. The first three queries are read as RowBinary, so their columns
-- are all Float64: times in seconds after since, and texts as hashes, which are 0 where the text is empty.

-- name: jobs
-- Each attempt that was queued or held slots. One that has no end is measured up to the horizon, and a wait up to its
-- deadline. start is NaN where it never started. chosen says that the filters select it.
WITH
    toUnixTimestamp64Micro(toDateTime64({since:String}, 6, 'UTC')) AS since_us,
    toUnixTimestamp64Micro(toDateTime64({horizon:String}, 6, 'UTC')) AS horizon_us,
    text -> toFloat64(if(text = '', 0, cityHash64(text) % 9007199254740881)) AS hashed
SELECT
    hashed(id) AS job, toFloat64(attempt) AS attempt_number, toFloat64(slots) AS size,
    (toUnixTimestamp64Micro(start_time) - since_us) / 1e6 AS created,
    if(first_held = 0, nan, (entered_us[first_held] - since_us) / 1e6) AS start,
    (left_us[if(first_held = 0, last_queued, -1)] - since_us) / 1e6 AS end,
    arraySum((us, stage, holds) -> us * (stage = 'queued' AND NOT holds), lengths_us, stage_names, arrayCumSum(holding)) / 1e6 AS wait,
    arraySum((us, holds) -> us * holds, lengths_us, holding) / 1e6 AS run,
    toFloat64(is_open) AS open, toFloat64(hasAny(flags, ['lost', 'end_unknown'])) AS end_unknown,
    toFloat64(has(flags, 'no_start')) AS no_start, toFloat64(length(needs)) AS need_count,
    toFloat64(NOT {narrows:Bool} OR (id, attempt) IN (
        SELECT id, attempt FROM _selected(
            kinds = ['job'], waiting = false, system = {system:String}, pool = {pool:String}, name = {name:String},
            group_id = {group_id:String}, attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)},
            since = {since:String}, until = {until:String}, at = {at:String}
        )
        WHERE {narrows:Bool}
    )) AS chosen,
    toFloat64OrZero(attrs['time_limit_s']) AS time_limit, toFloat64OrZero(attrs['priority']) AS priority,
    hashed(attrs['user']) AS of_user, hashed(attrs['account']) AS of_account, hashed(name) AS of_name,
    hashed(group_id) AS of_group, hashed(host) AS on_host
FROM (
    SELECT
        *, arrayMap((entered, left_at) -> greatest(left_at - entered, 0), entered_us, left_us) AS lengths_us,
        indexOf(holding, 1) AS first_held, arrayLastIndex(stage -> stage = 'queued', stage_names) AS last_queued
    FROM (
        SELECT
            id, attempt, slots, start_time, flags, needs, attrs, name, group_id, host, stage_names,
            end_time IS NULL AND NOT (state IN ('blocked', 'queued') AND ifNull(toUnixTimestamp64Micro(deadline) <= horizon_us, false)) AS is_open,
            arrayMap(entered -> toUnixTimestamp64Micro(entered), stage_starts) AS entered_us,
            arrayPushBack(arrayPopFront(entered_us), ifNull(toUnixTimestamp64Micro(end_time), greatest(
                entered_us[-1], if(is_open, horizon_us, ifNull(toUnixTimestamp64Micro(deadline), horizon_us))
            ))) AS left_us,
            -- As in _pool_spells: a suspended job holds no slots, nor does one that is killed while it waits.
            arrayMap(stage -> stage NOT IN ('blocked', 'queued', 'suspended'), arrayFill(stage -> stage != 'killing', stage_names)) AS holding
        FROM _selected(
            kinds = ['job'], waiting = false, system = {system:String}, pool = {pool:String}, name = '', group_id = '',
            attr_keys = [], attr_values = [], since = {since:String}, until = {until:String}, at = {at:String}
        )
    )
)
WHERE first_held > 0 OR last_queued > 0
LIMIT {most:UInt32};

-- name: needs
WITH text -> toFloat64(if(text = '', 0, cityHash64(text) % 9007199254740881)) AS hashed
SELECT hashed(id) AS job, toFloat64(attempt) AS attempt_number, hashed(needed) AS needed_job
FROM _selected(
    kinds = ['job'], waiting = false, system = {system:String}, pool = {pool:String}, name = '', group_id = '',
    attr_keys = [], attr_values = [], since = {since:String}, until = {until:String}, at = {at:String}
)
ARRAY JOIN needs AS needed;

-- name: workers
-- One row for each life of a worker. What has not happened is infinitely late.
WITH
    toUnixTimestamp64Micro(toDateTime64({since:String}, 6, 'UTC')) AS since_us,
    time -> ifNull((toUnixTimestamp64Micro(time) - since_us) / 1e6, inf) AS seconds_to,
    text -> toFloat64(if(text = '', 0, cityHash64(text) % 9007199254740881)) AS hashed
SELECT
    hashed(id) AS on_host, toFloat64(slots) AS size, toFloat64(life[1].1 = 'booting') AS was_requested, life[1].2 AS came,
    if(has(life.1, 'running'), life[indexOf(life.1, 'running')].2, inf) AS ready,
    if(life[-1].1 = 'stopping', life[arrayLastIndex(stage -> stage != 'stopping', life.1) + 1].2, gone) AS stopping,
    life[-1].3 AS gone
FROM _selected(
    kinds = ['worker'], waiting = false, system = {system:String}, pool = {pool:String}, name = '', group_id = '',
    attr_keys = [], attr_values = [], since = {since:String}, until = {until:String}, at = {at:String}
)
ARRAY JOIN arrayFilter(stages -> notEmpty(stages), arrayMap(
    stages -> arrayFilter(stage -> stage.1 != 'down', stages),
    arraySplit(stage -> stage.1 = 'down', arrayMap(
        (stage, entered, left_at) -> (toString(stage), seconds_to(entered), seconds_to(left_at)), stage_names, stage_starts, stage_ends
    ))
)) AS life;

-- name: sizes
SELECT time_us, max_slots
FROM _pool_sizes(
    system = {system:String}, pool = {pool:String}, since = {since:String}, until = {until:String}, at = {at:String}, now = {now:String}
)
ORDER BY time_us;

-- name: changes
SELECT time, JSONExtractString(line, 'reason') AS reason FROM _notes FINAL
WHERE id = {pool:String} AND system = {system:String} AND note = 'change'
    AND time > {since:DateTime64(6, 'UTC')} AND time < {until:DateTime64(6, 'UTC')}
ORDER BY time, line;
