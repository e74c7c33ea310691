-- The jobs of _keyed, with the slots that each held and how long it waited. Lengths are in microseconds, and leave out
-- the time since open_since_us.
--
-- holds says of each stage whether the job held its slots in it: from provisioning to its end, except while suspended or
-- killed as it waits. A last stage whose end has an unknown time has no length to count. first_held is the place of the
-- first such stage, or 0. waits marks the stages that make up the wait: those in queued before that one.
CREATE OR REPLACE VIEW _spent AS
SELECT
    *,
    arraySum((us, held) -> us * held, stage_us, holds) - stage_us[-1] * (holds[-1] AND end_unknown) AS held_us,
    arrayMap((mark, held) -> mark = 2 AND held = 0, marks, arrayCumSum(holds)) AS waits,
    arraySum((us, waited) -> us * waited, stage_us, waits) AS wait_us,
    indexOf(holds, 1) AS first_held
FROM (
    SELECT
        *, sum_fates[-1] = 2 AS end_unknown, outcome IN ('failure', 'error', 'timeout') AS has_failed,
        sum_stages[1] IN ('blocked', 'queued') AS wait_seen,
        arrayMap((mark, waiting) -> toUInt8(NOT (mark = 3 OR waiting)), marks, arrayFill(
            (waiting, mark) -> mark != 4, arrayMap(mark -> mark = 1 OR mark = 2, marks), marks
        )) AS holds,
        -- Numbers are far quicker to compare than names.
        arrayMap(stage -> transform(stage, ['blocked', 'queued', 'suspended', 'killing'], [1, 2, 3, 4], 0), stage_names) AS marks
    FROM _keyed(
        kinds = ['job'], waiting = {waiting:Bool}, since = {since:String}, until = {until:String},
        system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
        attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String},
        keys = {keys:Array(String)}, tz = {tz:String}, hosts = {hosts:Array(String)}, outcomes = {outcomes:Array(String)}
    )
);
