"""`import` of simulated records into a new embedded store, beside the first release. Whole commands are timed, once.

Memory is the highest sum, sampled ten times a second, of the command's resident size and its other processes' shares
of theirs, and at least the peak of the command alone. pandas and DuckDB read the same file and give percentiles of the
wait by partition. They check and store nothing.
"""

import contextlib
import functools
import json
import math
import random
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime

from benchmarks.measuring import LIFECYCLE, at_least, at_most, run, shown

_START_S = 1_750_000_000
_SECONDS = "{:.1f} s"
_MOST_MIB = 600
# Each prints the number of jobs and the median wait of each partition.
_OTHERS = {
    "pandas": """
import sys, pandas
jobs = pandas.read_csv(sys.argv[1], sep="|")
waits = (jobs.Start - jobs.Eligible).groupby(jobs.Partition)
print([len(jobs), *waits.quantile([0.5, 0.9, 0.99]).unstack()[0.5].tolist()])
""",
    "DuckDB": """
import sys, duckdb
sql = "SELECT count(), quantile_cont(Start - Eligible, [0.5, 0.9, 0.99]) FROM read_csv(?, delim='|') GROUP BY Partition"
rows = duckdb.execute(sql + " ORDER BY Partition", [sys.argv[1]]).fetchall()
print([sum(row[0] for row in rows), *(row[1][0] for row in rows)])
""",
}


def measure(lab):
    few, many = lab.scaled(100_000), lab.scaled(1_000_000)
    path, _, released = released_import(lab)
    ours = _import(lab.new_folder(), LIFECYCLE, "slurm", path, many)
    yield at_least(
        f"Released `import slurm` of {many:,} jobs, against ours",
        released.seconds,
        ours.seconds,
        5,
        _SECONDS,
        known_miss=1.6,
    )
    yield at_most("Our peak memory in it, all processes", ours.peak_mib, _MOST_MIB, 1, "{:,.0f} MiB")

    others = {name: run([sys.executable, "-c", code, path]) for name, code in _OTHERS.items()}
    answers = [json.loads(other.output) for other in others.values()]
    if answers[0][0] != many or not all(math.isclose(*pair) for pair in zip(*answers, strict=True)):
        raise RuntimeError(f"pandas and DuckDB did not both read every job: {answers}")
    for name, other in others.items():
        yield shown(f"The same import, against {name} reading the file", ours.seconds, other.seconds, _SECONDS)

    tenth = _import(lab.new_folder(), LIFECYCLE, "slurm", _write(lab, _plain_sacct, few), few)
    yield at_most(f"The same import, against {few:,} jobs", ours.seconds, tenth.seconds, 12, _SECONDS)

    for format_, lines, jobs in (
        ("slurm", _full_sacct, "jobs with steps, arrays, TRES and local times"),
        ("swf", _swf, "jobs"),
        ("csv", _wide_table, "jobs"),
    ):
        path = _write(lab, lines, few)
        ours, released = (_import(lab.new_folder(), each, format_, path, few) for each in (LIFECYCLE, lab.released))
        what = f"Released `import {format_}` of {few:,} {jobs}, against ours"
        yield shown(what, released.seconds, ours.seconds, _SECONDS)


@functools.cache
def released_import(lab):
    """The large file, the home into which the first release has imported it, and what that cost."""
    jobs, home = lab.scaled(1_000_000), lab.new_folder()
    path = _write(lab, _plain_sacct, jobs)
    return path, home, _import(home, lab.released, "slurm", path, jobs)


def _write(lab, lines, count):
    path = lab.new_folder() / "jobs.txt"
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in lines(count, random.Random(1)))
    return path


def _import(home, command, format_, path, count):
    peak_mib = 0
    words = [*map(str, command), "import", format_, str(path), "--tz", "Europe/Oslo"]
    with ThreadPoolExecutor(1) as runner:
        running = runner.submit(run, words, home=home)
        while not wait([running], 0.1).done:
            peak_mib = max(peak_mib, _memory_mib(words))
    cost = running.result()
    stored = run([*command, "sql", "SELECT count() AS n FROM attempts", "--format", "json"], home=home)
    if json.loads(stored.output) != [{"n": count}]:
        raise RuntimeError(f"{words} did not store every job")
    return cost._replace(peak_mib=max(peak_mib, cost.peak_mib))


def _memory_mib(words):
    import psutil

    sizes = []
    # `run` puts a wrapper between us and the command. Parents are listed before their children.
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if process.ppid() != psutil.Process().pid and process.cmdline()[-5:] == words[-5:]:
                memory = process.memory_full_info() if sizes else process.memory_info()
                sizes.append(getattr(memory, "pss", memory.rss))
    return sum(sizes) / 2**20


def _jobs(count, rng):
    """Each job's number, and its Submit, Start and End."""
    for number in range(1, count + 1):
        submit = _START_S + number * 5
        start = submit + rng.randrange(600)
        yield number, submit, start, start + rng.randrange(1, 7200)


def _iso(time_s):
    return datetime.fromtimestamp(time_s, UTC).isoformat()[:19]


def _clock(length_s):
    return f"{length_s // 3600:02}:{length_s // 60 % 60:02}:{length_s % 60:02}"


def _plain_sacct(count, rng):
    yield "JobID|JobIDRaw|JobName|Partition|AllocCPUS|State|ExitCode|Submit|Eligible|Start|End|NodeList"
    for id, submit, start, end in _jobs(count, rng):
        times = f"{submit}|{submit}|{start}|{end}"
        yield f"{id}|{id}|sim{id % 97}|part{id % 5}|{2 ** (id % 5)}|COMPLETED|0:0|{times}|node{id % 300}"


def _full_sacct(count, rng):
    """The columns that `import slurm --help` asks for. Each job has two steps, and two in five are arrays' tasks."""
    yield (
        "JobID|Cluster|Partition|User|Account|QOS|State|Reason|ExitCode|Submit|Eligible|Start|End|Elapsed|Suspended|"
        "Timelimit|Priority|NCPUS|ReqTRES|AllocTRES|NodeList|JobName"
    )
    endings = ["COMPLETED|None|0:0"] * 16 + ["FAILED|None|1:0"] * 2 + ["CANCELLED by 7|None|0:0", "TIMEOUT|None|0:0"]
    for number, submit, start, end in _jobs(count, rng):
        id = f"{number - number % 50}_{number % 50}" if number % 50 < 20 else number
        user, cpus, part = rng.randrange(200), 2 ** rng.randrange(7), rng.randrange(5)
        tres, node = f"billing={cpus},cpu={cpus},mem={2 * cpus}G,node=1", f"c{part}-{rng.randrange(100)}"
        eligible = rng.randint(submit, start) if number % 7 == 0 else submit
        times = "|".join(map(_iso, (submit, eligible, start, end)))
        yield (
            f"{id}|lab|part{part}|user{user}|account{user % 30}|normal|{rng.choice(endings)}|{times}|"
            f"{_clock(end - start)}|00:00:00|04:00:00|{rng.randrange(20_000)}|{cpus}|{tres}|{tres}|{node}|"
            f"run-{rng.randrange(5000)}"
        )
        for step, gone in (("batch", end), ("extern", end + rng.randrange(2))):
            times = "|".join(map(_iso, (start, start, start, gone)))
            yield (
                f"{id}.{step}|lab|||account{user % 30}||COMPLETED||0:0|{times}|{_clock(gone - start)}|00:00:00|||"
                f"{cpus}||{tres}|{node}|{step}"
            )


def _swf(count, rng):
    yield f"; UnixStartTime: {_START_S}\n; MaxProcs: 8192"
    for id, submit, start, end in _jobs(count, rng):
        times, cpus = f"{submit - _START_S} {start - submit} {end - start}", 2 ** (id % 5)
        yield f"{id} {times} {cpus} -1 -1 {cpus} 7200 -1 1 {id % 97} {id % 7} -1 1 -1 -1 -1"


def _wide_table(count, rng):
    yield "id,name,pool,submitted,started,ended,status"
    for number, *times in _jobs(count, rng):
        cells = ",".join(f"{_iso(time)}Z" for time in times)
        yield f"{rng.getrandbits(64):016x},sim{number % 97},pool{number % 5},{cells},success"
