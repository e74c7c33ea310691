"""What the demo asks about each incident. Every figure in a sentence is read from the command's own answer."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from lifecycle._base.text import count, duration

from .asking import Answer, Asked
from .gpu import CANCEL_HOUR
from .shell import Shell

_GPU_PRICE = 2.5
_TARGET_WAIT_S = 600


def _time(end: datetime, hour: float = 24) -> str:
    """An hour of the simulated day. Commands name their instant, to give the same answer when pasted later."""
    return (end - timedelta(hours=24 - hour)).isoformat().replace(":00+00:00", "Z")


def _job_time(shell: Shell, end: datetime) -> Iterator[Answer]:
    latency = Asked(shell, "report latency --system lab --by step")
    most = max((row for row in latency.result if row["stage"] != "total"), key=lambda row: row["share"] or 0)
    yield latency.says(
        f"The lab blames its scheduler's tick. A test takes {duration(latency.row(stage='total')['mean'])} on average, "
        f"and the largest part of that, {most['share']:.0%}, is {most['step'] or most['stage']}.",
        "stage step count p50 p90 share",
    )
    loops = Asked(shell, "report loops --system lab")
    tick = loops.row(name="host-scheduler")
    yield loops.says(f"A tick takes {duration(tick['mean'])} on average, and the slowest took {duration(tick['max'])}.")


def _phantom_jobs(shell: Shell, end: datetime) -> Iterator[Answer]:
    earlier = Asked(shell, f"report pending --pool gpu --by group_id --at {_time(end, CANCEL_HOUR - 0.5)}")
    push = max(earlier.result, key=lambda row: row["pending"])
    yield earlier.says(f"Earlier, the push {push['group_id']} had {count(push['pending'], 'job')} waiting for a GPU.")
    pending = Asked(shell, f"report pending --pool gpu --at {_time(end)}")
    gpu = pending.row(pool="gpu")
    yield pending.says(
        f"It was cancelled. The queue still counts {count(gpu['reported'], 'job')}, "
        f"where {gpu['pending']:,} are pending.",
        "pool pending expired reported",
    )
    period = f"--since {_time(end, CANCEL_HOUR)} --until {_time(end)}"
    idle = Asked(shell, f"report idle --pool gpu --price {_GPU_PRICE} {period}")
    gpu = idle.row(pool="gpu")
    yield idle.says(
        f"That count keeps {count(gpu['workers'], 'worker')} up, of which {gpu['never_used']:,} never took a job. "
        f"Since the cancellation they have idled for {gpu['idle_hours']:,.0f} hours: "
        f"${gpu['cost']:,.0f} at ${_GPU_PRICE:.2f} an hour."
    )


def _capacity(shell: Shell, end: datetime) -> Iterator[Answer]:
    capacity = Asked(shell, f"report capacity --pool windows --at {_time(end)}")
    pool = capacity.row(pool="windows")
    yield capacity.says(
        f"Under a cap of {pool['max_slots']:,.0f}, {pool['busy']:,.0f} workers are busy, and "
        f"{pool['booting'] + pool['stopping']:,.0f} are booting or stopping.",
        "pool booting busy idle stopping max_slots",
    )
    loops = Asked(shell, "report loops --pool windows")
    scanner = loops.row(name="worker-scanner")
    yield loops.says(
        f"They wait for the scanner. Each live worker adds {duration(scanner['per_worker'])} to its pass, which has "
        f"taken up to {duration(scanner['max'])}."
    )
    orphans = Asked(shell, f"report orphans --pool windows --at {_time(end)}")
    kinds = ", ".join(f"{number:,} {name}" for name, number in Counter(r["name"] for r in orphans.result).most_common())
    yield orphans.says(f"It leaks too: {count(len(orphans.result), 'resource')} ({kinds}) have outlived their workers.")
    path = Asked(shell, "report critical-path --group-id release")
    most = max(path.result, key=lambda row: row["queued"])
    yield path.says(
        f"A release took {duration(sum(row['seconds'] for row in path.result))}, of which {most['name']} spent "
        f"{duration(most['queued'])} waiting for a machine.",
        "name pool queued running share",
    )


def _long_wait(shell: Shell, end: datetime) -> Iterator[Answer]:
    slowest = Asked(shell, "report slowest --pool linux --name backfill --stage queued --limit 1")
    job = slowest.result[0]["id"]
    yield slowest.says(f"Of the backfill jobs, {job} waited longest.")
    why = Asked(shell, f"why {job}")
    served = sum(group["came_later"] for group in why.result["ahead"])
    errors = sum(note["note"] == "error" for note in why.result["notes"])
    yield why.says(
        f"{why.result['summary']} Meanwhile {count(served, 'job')} that came later got a worker, and "
        f"{count(errors, 'request')} for a machine failed.",
        "group_id jobs came_later",
        why.result["ahead"],
    )
    compare = Asked(shell, "report compare --pool linux --split 'scaling ratio'")
    queued = compare.row(stage="queued")
    yield compare.says(
        f"Then the scaling ratio was raised, and the p90 of the wait went from {duration(queued['p90_before'])} to "
        f"{duration(queued['p90_after'])}. Low to high is the confidence interval of the difference.",
        "stage verdict p90_before p90_after p90_diff p90_low p90_high",
        [queued, compare.row(stage="running")],
    )


def _slow_kills(shell: Shell, end: datetime) -> Iterator[Answer]:
    kills = Asked(shell, f"report kills --system cylc --at {_time(end)}")
    lag_s = statistics.median(row["lag"] for row in kills.result)
    overlaps = sum(row["overlap"] > 0 for row in kills.result)
    yield kills.says(
        f"Cylc declared {count(len(kills.result), 'task')} killed, and their Slurm jobs took a median of "
        f"{duration(lag_s)} to go. In {count(overlaps, 'case')} the retriggered task ran beside the old job. "
        "`lifecycle wait ID` before a retrigger prevents that.",
        "id declared gone lag overlap",
        kills.result[:3],
    )


def _slower_and_flaky(shell: Shell, end: datetime) -> Iterator[Answer]:
    regressions = Asked(shell, "report regressions --system builds")
    worst = regressions.result[0]
    yield regressions.says(
        f"Pushes feel slow. Three weeks of them show that {worst['name']} has spent {worst['slowdown']:.0%} "
        f"longer in {worst['step'] or worst['stage']} since the commit {worst['commit']}.",
        "name step since p50_before p50_after hours_per_day commit",
    )
    jobs = Asked(shell, "report failures --system builds")
    job = max(jobs.result, key=lambda row: row["flaky"])
    yield jobs.says(
        f"The flakiest job is {job['name']}. It failed {job['rate']:.0%} of its attempts, and passed on another try "
        f"{count(job['flaky'], 'time')}."
    )
    hosts = Asked(shell, "report failures --system builds --by host")
    host = hosts.result[0]
    yield hosts.says(
        f"On {host['host']}, {count(host['failed'], 'attempt')} failed, where its mix of jobs explains "
        f"{host['expected']:,.0f}.",
        "host attempts failed expected suspect",
        hosts.result[:3],
    )


def _decision(shell: Shell, end: datetime) -> Iterator[Answer]:
    what_if = Asked(shell, f"what-if --pool devices --target p90={duration(_TARGET_WAIT_S)} --at {_time(end)}")
    recorded, *_, larger = what_if.result
    yield what_if.says(
        f"The lab wants nine tests in ten to get a device within {duration(_TARGET_WAIT_S)}. A replay of its day says "
        f"that takes {larger['max_slots']} devices, where it has {recorded['max_slots']}. The row `replayed` changes "
        "nothing, and shows how well the model fits.",
        "scenario mean p90 p90_low p90_high slot_hours",
    )


INCIDENTS: dict[str, Callable[[Shell, datetime], Iterator[Answer]]] = {
    "Where does a job's time go?": _job_time,
    "Pending jobs that do not exist": _phantom_jobs,
    "At capacity, with few workers working": _capacity,
    "Why did my job wait, and did the fix help?": _long_wait,
    "Killed, but not gone": _slow_kills,
    "What got slower, and what is flaky?": _slower_and_flaky,
    "How many more machines do we need?": _decision,
}
