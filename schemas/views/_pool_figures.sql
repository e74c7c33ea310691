-- The pools' notes max_slots and reported_pending. A note can come out twice, and the highest turn is the latest.
CREATE OR REPLACE VIEW _pool_figures AS
SELECT
    system, id AS pool, time, JSONExtractString(line, 'note') AS note, JSONExtractFloat(line, 'value') AS value,
    (time, JSONExtractInt(line, 'seq'), line) AS turn
FROM _events
WHERE kind = 'pool' AND note IN ('max_slots', 'reported_pending')
    AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR id = {pool:String});
