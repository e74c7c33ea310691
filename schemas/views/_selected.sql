-- The attempts of some kinds that the reports' filters select, as they were at an instant: those that were there at
-- some time from since to until, both included. Empty text selects all, and an empty value of attrs what lacks the key.
--
-- pools is where a job waits: its own pool first, then the others of attrs.waits_in, as far as they are asked for.
-- With waiting, a pool also selects the jobs that wait in it and belong to another.
CREATE OR REPLACE VIEW _selected AS
WITH
    toDateTime64({since:String}, 6, 'UTC') AS since,
    toDateTime64({until:String}, 6, 'UTC') AS until,
    toDate(least(since, toDateTime64('2100-01-01', 6, 'UTC'))) AS first_day,
    toDate(least(until, toDateTime64('2100-01-01', 6, 'UTC'))) AS last_day,
    concat(',', {pool:String}, ',') AS listed
SELECT
    *,
    hasAny(sum_stages, CAST(
        ['provisioning', 'starting', 'running', 'suspended', 'finishing', 'stopping'], toTypeName(sum_stages)
    )) AS started,
    if(waits_in = '', [toString(pool)], arrayFilter(
        other -> ({pool:String} = '' OR other = {pool:String}),
        arrayDistinct(arrayPushFront(splitByChar(',', toString(waits_in)), toString(pool)))
    )) AS pools
FROM _attempts_as_of(at = {at:String})
WHERE kind IN {kinds:Array(String)}
    -- So that the cost follows the period. Of the days before it, and for a group, only candidates are read whole. Any
    -- version of a row can make it one, which needs no FINAL.
    AND start_day <= last_day
    AND (({group_id:String} = '' AND start_day >= first_day) OR (start_day, id) IN (
        SELECT day, id FROM _attempts_by_day
        WHERE kind IN {kinds:Array(String)} AND there_until >= since AND ({group_id:String} != '' OR day < first_day)
            AND ({system:String} = '' OR system = {system:String})
            AND ({pool:String} = '' OR pool = {pool:String} OR ({waiting:Bool} AND position(',' || waits_in || ',', listed) > 0))
            AND ({group_id:String} = '' OR group_id = {group_id:String})
    ))
    AND (since < '1971-01-01' OR ifNull(end_time >= since, true)) AND (until >= '2200-01-01' OR start_time <= until)
    AND ({system:String} = '' OR system = {system:String})
    AND ({pool:String} = '' OR pool = {pool:String} OR ({waiting:Bool} AND position(',' || waits_in || ',', listed) > 0))
    AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
    AND (empty({attr_keys:Array(String)})
        OR arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)});
