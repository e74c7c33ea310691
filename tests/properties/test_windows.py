"""A simulated cluster, exported as overlapping, gapped and reordered windows, never looks idler than it was."""

import json
import os
import random
from typing import NamedTuple

import pytest

from tests.support import at

SLOTS = 16
HOUR_S = 3600
LENGTH_S = 96 * HOUR_S
HEADER = "JobID|Partition|User|State|Submit|Eligible|Start|End|NCPUS"


class Job(NamedTuple):
    id: int
    slots: int
    submit_s: int
    start_s: int
    end_s: int


def simulate(rng):
    """First come, first served, with busy days and quiet nights. Some jobs are left waiting beside free slots."""
    jobs, submit_s, start_s = [], 0, 0
    while submit_s < LENGTH_S:
        slots = rng.choice([1, 1, 2, 4, 8])
        start_s = max(start_s, submit_s + rng.choice([0, 0, 0, 600]))
        while sum(job.slots for job in jobs if job.end_s > start_s) + slots > SLOTS:
            start_s = min(job.end_s for job in jobs if job.end_s > start_s)
        run_s = rng.choice([300, 1200, HOUR_S, 2 * HOUR_S, 10 * HOUR_S if slots == 1 else 600])
        jobs.append(Job(len(jobs) + 1, slots, submit_s, start_s, start_s + run_s))
        submit_s += rng.randint(1, 1200 if submit_s // HOUR_S % 24 < 12 else 2400)
    return jobs


def export(jobs, since_s, until_s, exported_s):
    """What `sacct -a -S since -E until` prints at the time `exported_s`."""

    def cell(time_s):
        return at(time_s).strftime("%Y-%m-%dT%H:%M:%S") if time_s <= exported_s else "Unknown"

    lines = [HEADER]
    for job in jobs:
        if job.submit_s <= until_s and job.end_s >= since_s:
            state = "COMPLETED" if job.end_s <= exported_s else "RUNNING" if job.start_s <= exported_s else "PENDING"
            times = "|".join(map(cell, (job.submit_s, job.submit_s, job.start_s, job.end_s)))
            lines.append(f"{job.id}|cpu|user{job.id % 5}|{state}|{times}|{job.slots}")
    return "\n".join(lines) + "\n"


def idle_hours(jobs, since_s, until_s):
    busy_s = sum(job.slots * max(0, min(job.end_s, until_s) - max(job.start_s, since_s)) for job in jobs)
    return (SLOTS * (until_s - since_s) - busy_s) / HOUR_S


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("LIFECYCLE_TEST_EXAMPLES", 3))))
def test_no_idle_time_is_claimed_that_the_whole_record_lacks(seed, embedded, quick_cli, tmp_path):
    rng = random.Random(seed)
    jobs = simulate(rng)

    def load(system, text, *options):
        (tmp_path / "sacct.psv").write_text(text)
        options += ("--system", system, "--tz", "UTC", "--slots", f"cpu={SLOTS}")
        quick_cli("import", "slurm", tmp_path / "sacct.psv", *options)

    def ask(system, *words):
        return json.loads(quick_cli(*words, "--system", system, "--format", "json").stdout)

    end_s = max(job.end_s for job in jobs)
    load("whole", export(jobs, 0, end_s, end_s), "--covers", f"{at(0).isoformat()}..{at(end_s).isoformat()}")
    assert ask("whole", "report", "idle")[0]["idle_hours"] == pytest.approx(idle_hours(jobs, 0, end_s), abs=0.01)

    # Two that overlap, then a gap, then a third. Each is exported at its end, or long after.
    windows = [(6, 30), (24, 44), (62, 86)]
    rng.shuffle(windows)
    seen = set()
    for since_h, until_h in windows:
        since_s, until_s = since_h * HOUR_S + rng.randrange(HOUR_S), until_h * HOUR_S + rng.randrange(HOUR_S)
        load("windows", export(jobs, since_s, until_s, rng.choice([until_s, end_s])))
        seen |= {job for job in jobs if job.submit_s <= until_s and job.end_s >= since_s}

    claimed = 0
    for since_s in range(0, LENGTH_S, 8 * HOUR_S):
        until_s = since_s + 8 * HOUR_S
        rows = ask("windows", "report", "idle", "--since", at(since_s).isoformat(), "--until", at(until_s).isoformat())
        hours = sum(row["idle_hours"] or 0 for row in rows)
        assert hours <= idle_hours(jobs, since_s, until_s) + 0.01, at(since_s)
        claimed += hours
    assert claimed > 0.3 * idle_hours(jobs, 0, LENGTH_S)

    # Jobs at a window's edge are the ones whose wait can reach into time that is not covered.
    waited = sorted(job for job in seen if job.start_s > job.submit_s)
    edges = [hour * HOUR_S for window in windows for hour in window]
    for job in {min(waited, key=lambda job: abs(job.submit_s - edge)) for edge in edges} | set(rng.sample(waited, 3)):
        part, whole = (ask(system, "why", job.id)["causes"] for system in ("windows", "whole"))
        free = ("idle", "too_few")
        assert part.get("idle", 0) <= whole.get("idle", 0) + 0.01, job
        assert sum(part.get(cause, 0) for cause in free) <= sum(whole.get(cause, 0) for cause in free) + 0.01, job
