-- name: last_heard
-- Each system's newest event up to an instant. In the hour that holds the instant this can be too early, never too late.
SELECT system, maxIfOrNull(if(newest <= at, newest, first), first <= at) AS heard, max(newest) > at AS goes_on
FROM (SELECT system, first, newest, {at:DateTime64(6, 'UTC')} AS at FROM _activity)
WHERE {system:String} = '' OR system = {system:String}
GROUP BY system, at
ORDER BY system;

-- name: last_heard_exactly
SELECT max(time) FROM _events WHERE system = {system:String} AND time <= {at:DateTime64(6, 'UTC')};
