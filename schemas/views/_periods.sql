-- The part of a period that each system's events speak for, in microseconds. It begins no earlier than the first of
-- them. An until in the year 2200 states no end: then it is now, or the newest event of a system silent for a day.
CREATE OR REPLACE VIEW _periods AS
SELECT
    system,
    toUnixTimestamp64Micro(greatest(min(first), {since:DateTime64(6, 'UTC')})) AS from_us,
    toUnixTimestamp64Micro(multiIf(
        {until:DateTime64(6, 'UTC')} < '2200-01-01', {until:DateTime64(6, 'UTC')},
        max(newest) < {now:DateTime64(6, 'UTC')} - INTERVAL 1 DAY, max(newest),
        {now:DateTime64(6, 'UTC')}
    )) AS to_us
FROM _activity
WHERE {system:String} = '' OR system = {system:String}
GROUP BY system
HAVING from_us < to_us;
