-- The pools in which some job or worker of a period has this name, group and attrs. It is empty if none is asked for.
CREATE OR REPLACE VIEW _pools_with AS
SELECT DISTINCT system, pool FROM _attempts_with_stages
WHERE ({name:String} != '' OR {group_id:String} != '' OR notEmpty({attr_keys:Array(String)}))
    AND (kind, id) IN (
        SELECT kind, id FROM _attempts
        WHERE ({name:String} != '' OR {group_id:String} != '' OR notEmpty({attr_keys:Array(String)}))
            AND kind IN ('job', 'worker') AND there_until > {since:DateTime64(6, 'UTC')}
    )
    AND (end_time IS NULL OR end_time > {since:DateTime64(6, 'UTC')}) AND start_time < {until:DateTime64(6, 'UTC')}
    AND ({name:String} = '' OR name = {name:String}) AND ({group_id:String} = '' OR group_id = {group_id:String})
    AND arrayMap(key -> attrs[key], {attr_keys:Array(String)}) = {attr_values:Array(String)};
