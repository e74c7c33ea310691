-- The rejects that were received in a period. They have no pool, name, group or attrs, so those filters select none.
-- An instant in the past hides those that were received after it.
CREATE OR REPLACE VIEW _selected_rejects AS
SELECT * FROM rejects
WHERE received_at >= {since:String} AND received_at < {until:String} AND ({system:String} = '' OR system = {system:String})
    AND (received_at <= {at:String} OR {at:String} > {now:String})
    AND {pool:String} = '' AND {name:String} = '' AND {group_id:String} = '' AND empty({attr_keys:Array(String)});
