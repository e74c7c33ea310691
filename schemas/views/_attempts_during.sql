-- The attempts of one kind that were there at some time from since to until, both included. An empty system or pool
-- means any. Its cost follows their number and not the table's: any version of a row can make its id a candidate, which
-- needs no FINAL, and only the candidates are then read whole.
CREATE OR REPLACE VIEW _attempts_during AS
SELECT * FROM _attempts_with_stages
WHERE kind = {kind:String}
    AND id IN (
        SELECT id FROM _attempts
        WHERE kind = {kind:String}
            AND there_until >= {since:DateTime64(6, 'UTC')} AND start_time <= {until:DateTime64(6, 'UTC')}
            AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String})
    )
    AND (end_time IS NULL OR end_time >= {since:DateTime64(6, 'UTC')}) AND start_time <= {until:DateTime64(6, 'UTC')}
    AND ({system:String} = '' OR system = {system:String}) AND ({pool:String} = '' OR pool = {pool:String});
