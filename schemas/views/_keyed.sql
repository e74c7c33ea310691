-- _selected, for the reports that split attempts by keys or choose them by host and outcome. Empty arrays choose all.
--
-- by has the attempt's value of each key, as text. A key is a column, 'attrs.KEY', size or one of the calendar, which go
-- by the attempt's start in the zone tz. hour is in seconds since 1970, day, week and month are their first date, weekday
-- is 1 for Monday, and size is the most slots of its band: 1, 4, 16 and so on. key_values has the same in the order of
-- key_names, which is quicker to group by.
CREATE OR REPLACE VIEW _keyed AS
WITH
    {keys:Array(String)} AS asked,
    arrayFilter(key -> key LIKE 'attrs.%', asked) AS attrs_asked,
    arrayConcat(arrayFilter(key -> has(asked, key), [
        'system', 'pool', 'name', 'group_id', 'host', 'slots', 'size', 'attempt', 'outcome', 'reason',
        'hour', 'day', 'week', 'month', 'weekday', 'hour_of_day'
    ]), attrs_asked) AS in_order,
    -- In that order. What is not asked for is not read, as it would be with multiIf.
    arrayConcat(
        if(has({keys:Array(String)}, 'system'), [toString(system)], []),
        if(has({keys:Array(String)}, 'pool'), [toString(pool)], []),
        if(has({keys:Array(String)}, 'name'), [name], []),
        if(has({keys:Array(String)}, 'group_id'), [group_id], []),
        if(has({keys:Array(String)}, 'host'), [host], []),
        if(has({keys:Array(String)}, 'slots'), [toString(slots)], []),
        if(has({keys:Array(String)}, 'size'), [toString(if(slots < 2, slots, toUInt64(exp2(2 * ceil(log2(slots) / 2)))))], []),
        if(has({keys:Array(String)}, 'attempt'), [toString(attempt)], []),
        if(has({keys:Array(String)}, 'outcome'), [toString(outcome)], []),
        if(has({keys:Array(String)}, 'reason'), [reason], []),
        if(has({keys:Array(String)}, 'hour'), [toString(toUnixTimestamp(toStartOfHour(start_time, {tz:String})))], []),
        if(has({keys:Array(String)}, 'day'), [toString(toDate(start_time, {tz:String}))], []),
        if(has({keys:Array(String)}, 'week'), [toString(toMonday(start_time, {tz:String}))], []),
        if(has({keys:Array(String)}, 'month'), [toString(toStartOfMonth(start_time, {tz:String}))], []),
        if(has({keys:Array(String)}, 'weekday'), [toString(toDayOfWeek(start_time, 0, {tz:String}))], []),
        if(has({keys:Array(String)}, 'hour_of_day'), [toString(toHour(start_time, {tz:String}))], []),
        if(notEmpty(attrs_asked), arrayMap(key -> attrs[substring(key, 7)], attrs_asked), [])
    ) AS values_in_order
SELECT
    *, in_order AS key_names, CAST(values_in_order AS Array(String)) AS key_values,
    if(asked = in_order, key_values, arrayMap(place -> key_values[place], arrayMap(key -> indexOf(in_order, key), asked))) AS by
FROM _selected(
    kinds = {kinds:Array(String)}, waiting = {waiting:Bool}, since = {since:String}, until = {until:String},
    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}
)
WHERE (empty({hosts:Array(String)}) OR has({hosts:Array(String)}, host))
    AND (empty({outcomes:Array(String)}) OR has({outcomes:Array(String)}, outcome));
