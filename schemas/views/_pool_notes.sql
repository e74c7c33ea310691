-- The notes of pools. A note can come out twice; order by turn to find the latest. One that has_period speaks of the time
-- from time_us to until_us. The pool * stands for its whole system. To read few rows, select by note, and by day or until_us.
CREATE OR REPLACE VIEW _pool_notes AS
SELECT
    system, id AS pool, day, time, line, note, value, (time, seq, line) AS turn,
    toUnixTimestamp64Micro(time) AS time_us, has_period, until_us
FROM _notes;
