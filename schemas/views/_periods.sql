-- The period, cut to each system's first event and its horizon, in microseconds. An until in the year 2200 states no
-- end. One microsecond from now asks for an instant: the microsecond that begins at the horizon.
CREATE OR REPLACE VIEW _periods AS
WITH
    toDateTime64({since:String}, 6, 'UTC') AS since,
    toDateTime64({until:String}, 6, 'UTC') AS until,
    since >= {now:String} AND dateDiff('microsecond', since, until) <= 1 AS instant
SELECT
    system, covered, pruned_us,
    if(instant, horizon_us, greatest(first_us, toUnixTimestamp64Micro(since))) AS from_us,
    multiIf(
        instant, horizon_us + 1, until < '2200-01-01', least(toUnixTimestamp64Micro(until), horizon_us), end_us
    ) AS to_us
FROM _systems(at = {at:String}, now = {now:String})
WHERE ({system:String} = '' OR system = {system:String}) AND from_us < to_us;
