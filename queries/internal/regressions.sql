-- name: groups
-- The series of each workflow's groups, with the columns of regressions.sql. A run is a group of several jobs, from its
-- first event to its last end. Groups do the same work if jobs of the same names started in them. A pool
-- selects the groups that lie wholly in it.
SELECT
    system, 'group' AS kind, name, '' AS pool, 'total' AS stage, '' AS step, 1 AS share, 1 AS is_long,
    runs.1 AS times_us, runs.2 AS lengths_us, ones AS parts, arrayEnumerateDense(runs.3) AS works, ones AS hosts, ones AS users,
    arrayEnumerateDense(runs.4) AS branches, arrayEnumerateDense(runs.5) AS commits, arrayDistinct(runs.5) AS commit_names,
    runs.6 AS loads_s
FROM (
    SELECT
        toString(system) AS system, workflow AS name, arrayWithConstant(count(), 1) AS ones,
        arraySort(groupArray((first_us, last_us - first_us, work, branch, commit, load_s))) AS runs
    FROM (
        SELECT
            system, max(attrs['workflow']) AS workflow, max(attrs['branch']) AS branch, max(attrs['commit']) AS commit,
            toUnixTimestamp64Micro(min(start_time)) AS first_us, toUnixTimestamp64Micro(assumeNotNull(max(end_time))) AS last_us,
            sumDistinctIf(cityHash64(name), started) AS work, round(sum(slots * sum_us[indexOf(sum_stages, 'running')]) / 1e6) AS load_s
        FROM _selected(
            kinds = ['job'], waiting = false, since = {since:String}, until = {until:String},
            system = {system:String}, pool = '', name = '', group_id = {group_id:String},
            attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)}, at = {at:String}
        )
        WHERE group_id != '' AND notEmpty(sum_stages) AND start_time >= {since:String} AND start_time < {until:String}
        GROUP BY system, group_id
        HAVING countIf(started AND name != '') > 1 AND max(sum_fates[-1]) = 0 AND countIf(state = 'killed') = 0
            AND ({pool:String} = '' OR min(pool = {pool:String}))
    )
    GROUP BY system, workflow
    HAVING count() >= {least_runs:UInt32}
)
ORDER BY system, name;
