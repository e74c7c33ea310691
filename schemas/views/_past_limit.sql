-- The events that were turned away because their entity had reached its limit. _store/limits.py words their origin and cause.
CREATE OR REPLACE VIEW _past_limit AS
WITH large AS (
    SELECT DISTINCT system, kind, id, leftUTF8(concat(kind, ' ', id, ' of ', system), 2000) AS origin FROM _large_entities
)
SELECT system, kind, id, origin, digest, bytes, received_at
FROM (
    SELECT system, origin, digest, bytes, received_at FROM _rejects FINAL
    WHERE (system, origin) IN (SELECT system, origin FROM large) AND cause LIKE 'its % has reached the limit of %'
) AS rejected
JOIN large USING (system, origin);
