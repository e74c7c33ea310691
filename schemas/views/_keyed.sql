-- _selected, for the reports that split attempts by keys or choose them by host and outcome. Empty arrays choose all.
--
-- by has the attempt's value of each key, as text. A key is a column, 'attrs.KEY', size or one of the calendar, which go
-- by the attempt's start in the zone tz. hour is in seconds since 1970, day, week and month are their first date, weekday
-- is 1 for Monday, and size is the most slots of its band: 1, 4, 16 and so on.
CREATE OR REPLACE VIEW _keyed AS
WITH
    {keys:Array(String)} AS asked,
    (key -> multiIf(
        key = 'system', toString(system), key = 'pool', toString(pool), key = 'name', toString(name),
        key = 'group_id', group_id, key = 'host', toString(host), key = 'slots', toString(slots),
        key = 'attempt', toString(attempt), key = 'outcome', toString(outcome), key = 'reason', toString(reason),
        key = 'size', toString(if(slots < 2, slots, toUInt64(exp2(2 * ceil(log2(slots) / 2))))),
        key = 'hour', toString(toUnixTimestamp(toStartOfHour(start_time, {tz:String}))),
        key = 'day', toString(toDate(start_time, {tz:String})),
        key = 'week', toString(toMonday(start_time, {tz:String})),
        key = 'month', toString(toStartOfMonth(start_time, {tz:String})),
        key = 'weekday', toString(toDayOfWeek(start_time, 0, {tz:String})),
        key = 'hour_of_day', toString(toHour(start_time, {tz:String})),
        key LIKE 'attrs.%', attrs[substring(key, 7)], ''
    )) AS value_of
SELECT
    *,
    -- A key that is a constant reads its own column alone.
    CAST(multiIf(
        length(asked) = 0, [], length(asked) = 1, [value_of(asked[1])],
        length(asked) = 2, [value_of(asked[1]), value_of(asked[2])], arrayMap(key -> value_of(key), asked)
    ) AS Array(String)) AS by
FROM _selected(
    kinds = {kinds:Array(String)}, waiting = {waiting:Bool}, since = {since:String}, until = {until:String},
    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}
)
WHERE (empty({hosts:Array(String)}) OR has({hosts:Array(String)}, host))
    AND (empty({outcomes:Array(String)}) OR has({outcomes:Array(String)}, outcome));
