-- The attempts of _keyed of one kind that have a stage and began in the period. With started, only those that got past
-- waiting. In sum_fates, 0 is a stage that the attempt has left, 1 one that it is still in, and 2 an end of unknown time.
CREATE OR REPLACE VIEW _begun AS
SELECT * FROM _keyed(
    kinds = [{kind:String}], waiting = false, since = {since:String}, until = {until:String},
    system = {system:String}, pool = {pool:String}, name = {name:String}, group_id = {group_id:String},
    attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String},
    keys = {keys:Array(String)}, tz = {tz:String}, hosts = {hosts:Array(String)}, outcomes = {outcomes:Array(String)}
)
WHERE notEmpty(sum_stages) AND start_time >= {since:String} AND start_time < {until:String} AND (started OR NOT {started:Bool});
