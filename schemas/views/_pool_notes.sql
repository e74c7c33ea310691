-- The notes of pools. A note can come out twice; order by turn to find the latest. One with attrs.until speaks of the
-- period from time_us to until_us, which is 0 for the others. The pool * stands for its whole system.
CREATE OR REPLACE VIEW _pool_notes AS
SELECT
    system, id AS pool, time, line, JSONExtractString(line, 'note') AS note, JSONExtractFloat(line, 'value') AS value,
    (time, JSONExtractInt(line, 'seq'), line) AS turn,
    toUnixTimestamp64Micro(time) AS time_us,
    toUnixTimestamp64Micro(parseDateTime64BestEffortOrZero(JSONExtractString(line, 'attrs', 'until'), 6, 'UTC')) AS until_us
FROM _events
WHERE kind = 'pool';
