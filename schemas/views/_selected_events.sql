-- The events that were stamped in a period and that the reports' filters select. Few events repeat their attempt's pool
-- or name, so they are selected through the attempt.
CREATE OR REPLACE VIEW _selected_events AS
SELECT * FROM events
WHERE time >= {since:String} AND time < {until:String} AND ({system:String} = '' OR system = {system:String}) AND (
    ({pool:String} = '' OR kind = 'pool' AND id = {pool:String})
        AND {name:String} = '' AND {group_id:String} = '' AND empty({attr_keys:Array(String)})
    OR (system, kind, id, attempt) IN (
        SELECT system, kind, id, attempt FROM _selected(
            kinds = ['job', 'worker', 'resource', 'loop'], waiting = false, since = '1970-01-01', until = '2200-01-01',
            system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
            attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = '2200-01-01'
        )
    )
);
