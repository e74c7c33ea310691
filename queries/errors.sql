-- What goes wrong when pools ask for workers? One row for each reason among the pools' error notes.
--
-- by: columns or 'attrs.KEY' of the notes, or keys of the calendar as in the view _keyed.
SELECT
    arrayMap(key -> multiIf(
        key = 'system', system, key = 'pool', pool, key = 'source', source,
        key = 'hour', toString(toUnixTimestamp(toStartOfHour(time, {tz:String}))), key = 'day', toString(toDate(time, {tz:String})),
        key = 'week', toString(toMonday(time, {tz:String})), key = 'month', toString(toStartOfMonth(time, {tz:String})),
        key = 'weekday', toString(toDayOfWeek(time, 0, {tz:String})), key = 'hour_of_day', toString(toHour(time, {tz:String})),
        attrs[substring(key, 7)]
    ), {by:Array(String)}) AS by,
    reason, count() AS count, min(time) AS first, max(time) AS last
FROM (
    SELECT
        time, system, id AS pool, JSONExtractString(line, 'reason') AS reason, JSONExtractString(line, 'source') AS source,
        JSONExtractString(line, 'name') AS name, JSONExtractString(line, 'group_id') AS group_id,
        JSONExtract(line, 'attrs', 'Map(String, String)') AS attrs
    FROM _notes FINAL
    WHERE note = 'error'
)
WHERE time >= {since:String} AND time < {until:String} AND time <= {at:String}
    AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
    AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
    AND arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)}
GROUP BY ALL
ORDER BY count DESC, arrayMap(value -> toInt64OrZero(value), by), by, reason
