-- name: runs
-- The runs of some series of regressions.sql, in order of time. Of each series a share is given, by a hash of the ids.
-- scopes are their scope_hash, each with its largest share, which rules most jobs out before their stages are looked at.
-- A wait's load is the slot-seconds that its job then held, and its job's name stands in for the host.
WITH
    cityHash64(id, attempt) / 18446744073709551616. AS lot,
    (key -> transform(key, {scopes:Array(UInt64)}, {scope_shares:Array(Float64)}, 0.)) AS share_of_scope,
    toUInt64(0) AS every
SELECT
    series, runs.1 AS times_us, runs.2 AS lengths_us, runs.3 AS parts, arrayEnumerateDense(runs.4) AS works, runs.5 AS hosts,
    arrayEnumerateDense(runs.6) AS users, arrayEnumerateDense(runs.7) AS branches,
    arrayEnumerateDense(runs.8) AS commits, arrayDistinct(runs.8) AS commit_names, runs.9 AS loads_s
FROM (
    SELECT series, arraySort(groupArray((run.1, spent_us, run.2, run.3, run.4, run.5, run.6, run.7, run.8))) AS runs
    FROM (
        SELECT
            cityHash64(of_stage, scope.1, scope.2) AS series, sum(length_us) AS spent_us,
            any((
                toUnixTimestamp64Micro(stage_starts[indexOf(stage_names, toString(stage))]),
                toUInt32(cityHash64(of_pool, of_name)),
                cityHash64(of_pool, of_name, slots, attrs['gpus'], attrs['nodes'], attrs['workflow']),
                toUInt32(if(stage IN ('queued', 'booting'), name_hash, cityHash64(host))),
                attrs['user'], attrs['branch'], attrs['commit'],
                if(stage = 'queued', round(slots * arraySum(
                    (us, other) -> if(other IN ('blocked', 'queued', 'total'), 0, us), sum_us, sum_stages
                ) / 1e6), 0)
            )) AS run
        FROM (
            SELECT * FROM _timed_parts(
                since = {since:String}, until = {until:String}, system = {system:String}, pool = {pool:String}, name = {name:String},
                group_id = {group_id:String}, attr_keys = {attr_keys:Array(String)}, attr_values = {attr_values:Array(String)},
                at = {at:String}, hosts = {host:Array(String)}, outcomes = {outcome:Array(String)}
            )
            WHERE lot < greatest(
                share_of_scope(cityHash64(of_pool, name_hash)), share_of_scope(cityHash64(of_pool, every)),
                share_of_scope(cityHash64(every, name_hash)), share_of_scope(cityHash64(every, every))
            )
        )
        ARRAY JOIN arrayDistinct([(of_pool, of_name), (of_pool, 0), (0, of_name), (0, 0)]) AS scope
        WHERE lot < transform(series, {series:Array(UInt64)}, {shares:Array(Float64)}, 0.) AND (stage != 'queued' OR scope.1 = of_pool)
        GROUP BY series, id, attempt
    )
    GROUP BY series
);

-- name: groups
-- The series of each workflow's groups, with the columns of regressions.sql and of runs. A run is a group of several jobs, from its
-- first event to its last end. Groups do the same work if jobs of the same names started in them. A pool
-- selects the groups that lie wholly in it.
SELECT
    system, 'group' AS kind, name, '' AS pool, 'total' AS stage, '' AS step, 1 AS share,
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
            arraySum(arrayDistinct(groupArrayIf(cityHash64(name), started))) AS work,
            round(sum(slots * sum_us[indexOf(sum_stages, 'running')]) / 1e6) AS load_s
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
