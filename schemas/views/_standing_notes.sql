-- The notes of some kinds that can hold at any time from since to until: those of these days, each pool's last ones before
-- them, and all that name their own period. An empty system or pool means any.
CREATE OR REPLACE VIEW _standing_notes AS
WITH
    toDate(least(toDateTime64({since:String}, 6, 'UTC'), toDateTime64('2100-01-01', 6, 'UTC'))) AS first_day,
    toDate(least(toDateTime64({until:String}, 6, 'UTC'), toDateTime64('2100-01-01', 6, 'UTC'))) AS last_day
SELECT * FROM _pool_notes
WHERE note IN {notes:Array(String)} AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
    AND (has_period OR day BETWEEN first_day AND last_day OR (note, day, system, pool, time) IN (
        SELECT note, toDate(max(time)), system, id, max(time) FROM _notes
        WHERE note IN {notes:Array(String)} AND NOT has_period AND day < first_day
        GROUP BY note, system, id
    ));
