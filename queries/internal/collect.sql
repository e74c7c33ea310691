-- name: clusters
SELECT DISTINCT attrs['cluster'] AS cluster FROM _attempts_by_day WHERE system = {system:String} AND cluster != '' LIMIT 1000;

-- name: open_jobs
SELECT DISTINCT id FROM _attempts_with_stages
WHERE system = {system:String} AND kind = 'job' AND end_time IS NULL
    AND (start_day, id) IN (SELECT day, id FROM _attempts_by_day WHERE kind = 'job' AND there_until >= '2200-01-01');

-- name: has_left_out
-- Nearly always no, and then it spares the next query, which takes ten times as long to plan.
SELECT count() > 0 FROM _attempts_by_day WHERE system = {system:String} AND has(flags, 'after_end');

-- name: left_out
-- Events stamped after the end of their attempt, where the fold ignored a state for that reason.
WITH ended AS (
    SELECT kind, id, attempt, end_time FROM attempts
    WHERE system = {system:String} AND has(flags, 'after_end') AND end_time <= {until:String}
)
SELECT min(id) AS first_id, count() AS events
FROM (
    SELECT kind, id, attempt, time FROM events
    WHERE system = {system:String} AND (kind, id) IN (SELECT kind, id FROM ended) AND state != '' AND time >= {since:String}
) AS later
INNER JOIN ended USING (kind, id, attempt)
WHERE time > end_time
HAVING events > 0;

-- name: has_stated_and_jobs
SELECT
    EXISTS (SELECT 1 FROM _events WHERE system = {system:String} AND kind = 'pool' AND id = '*' AND JSONExtractString(line, 'note') NOT IN ('pruned', 'restored')) AS has_stated,
    EXISTS (SELECT 1 FROM _events WHERE system = {system:String} AND kind = 'job') AS has_jobs;
