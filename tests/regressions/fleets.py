"""Simulated CI fleets of 21 jobs. A seed draws a fleet's whole character, and whether it slows changes nothing else."""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from lifecycle._base.vocabulary import FOLD_REVISION
from tests.support import at, event

DAY_S = 86400
JOBS = 21


@dataclass
class Fleet:
    system: str
    character: dict
    slowed: str
    since_s: float
    """When the first of the slower runs of `slowed` started, or would have."""
    attempts: list

    def events(self, attempts=None):
        for one in attempts or self.attempts:
            fields = {key: one[key] for key in ("name", "pool", "group_id", "slots", "attrs")}
            yield event(one["queued"], one["id"], "queued", system=self.system, **fields)
            yield event(one["running"], one["id"], "running", system=self.system, host=one["host"])
            yield event(one["completed"], one["id"], "completed", system=self.system, outcome=one["outcome"])

    def write(self, store):
        """Stores the rows that the fold would give, which is ten times quicker. A test compares the two."""
        rows = []
        for one in self.attempts:
            queued, running, completed = (at(one[state]) for state in ("queued", "running", "completed"))
            rows.append(
                {key: one[key] for key in ("id", "name", "pool", "group_id", "host", "slots", "outcome", "attrs")}
                | {"system": self.system, "kind": "job", "attempt": 1, "version": FOLD_REVISION << 32, "earlier": []}
                | {"runs_as": {}}
                | {"state": "completed", "day": queued.date(), "start_time": queued, "end_time": completed}
                | {"stage_names": ["queued", "running"], "stage_steps": ["", ""], "stage_starts": [queued, running]}
            )
        store.insert("_attempts_by_day", rows[0], [list(row.values()) for row in rows])
        # These say how far the records go.
        store.ingest(self.events([self.attempts[0], max(self.attempts, key=lambda one: one["completed"])]))


def _character(dice):
    def one_of(*values):
        return values[dice.integers(len(values))]

    return {
        "days": one_of(14, 21, 28, 42, 56),
        "runs_a_day": one_of(4, 8, 16, 40),
        "noise": one_of(0.05, 0.1, 0.2, 0.3),
        "tails": one_of("log-normal", "Student's t", "stragglers", "cache misses"),
        "failures": one_of(0.02, 0.1, 0.2),
        "by_hour": one_of(0, 0.1, 0.25),
        "by_weekend": one_of(0, 0, 0.2, -0.2),
        "by_host": one_of(0, 0.1, 0.2),
        "by_size": one_of(0, 0, 0.5),
        "shared_luck": one_of(0, 0.03, 0.08),
        "own_luck": one_of(0, 0, 0.03),
        "backlogs": one_of(1, 2, 4),
        "slower_in_backlogs": one_of(0, 0, 0.4),
        "hosts": one_of("lasting", "lasting", "one for each job"),
        "pools": one_of(1, 1, 3),
    }


def fleet(seed, slowdown=0.0, *, unlike=False, **fixed):
    """Pushes follow the working day and week, and wait for real slots. The mix of jobs, sizes and hosts changes."""
    dice = np.random.default_rng(seed)
    c = _character(dice) | fixed
    first_s, length_s = dice.uniform(0, 7 * DAY_S), c["days"] * DAY_S
    since_s, mix_s = first_s + dice.uniform(0.3, 0.75, 2) * length_s
    slowed = dice.integers(JOBS)
    medians_s = np.exp(dice.uniform(math.log(60), math.log(3600), JOBS))
    popularity = dice.uniform(0.4, 1, (2, JOBS))
    backlogs = [
        (start, start + dice.uniform(0.1, 2) * DAY_S) for start in first_s + dice.uniform(0, length_s, c["backlogs"])
    ]

    # Of candidate pushes, about 45% fall in busy enough hours, and each runs 70% of the jobs.
    pushes_s = np.sort(first_s + dice.uniform(0, length_s, round(c["days"] * c["runs_a_day"] / 0.45 / 0.7)))
    local_s = pushes_s + dice.uniform(-8, 8) * 3600
    daylight, is_weekend = -np.cos(local_s / DAY_S * 2 * np.pi), local_s // DAY_S % 7 >= 5
    is_pushed = dice.random(len(pushes_s)) < (0.55 + 0.45 * daylight) * np.where(is_weekend, 0.35, 1)
    is_later = (pushes_s >= mix_s).astype(int)
    push, job = np.nonzero(is_pushed[:, None] & (dice.random((len(pushes_s), JOBS)) < popularity[is_later]))
    runs, queued_s, day = len(push), pushes_s[push], ((pushes_s[push] - first_s) // DAY_S).astype(int)

    is_large = (dice.random(runs) < np.array([0.2, 0.7])[is_later[push]]) & bool(c["by_size"])
    speeds = np.sort(dice.normal(0, c["by_host"], 12))
    host = (dice.random(runs) ** np.array([1.5, 0.6])[is_later[push]] * 12).astype(int)
    if c["hosts"] != "lasting":
        host = dice.integers(12, size=runs)
    luck = dice.normal(0, c["shared_luck"], c["days"] + 1)
    luck = (luck[1:] + luck[:-1]) / math.sqrt(2)
    in_backlog = np.any([(start <= queued_s) & (queued_s < end) for start, end in backlogs], axis=0)
    logs = (
        _noise(dice, c, runs)
        + c["by_hour"] * daylight[push]
        + c["by_weekend"] * is_weekend[push]
        + speeds[host]
        + c["by_size"] * is_large
        + luck[day]
        + dice.normal(0, c["own_luck"], (c["days"], JOBS))[day, job]
        + c["slower_in_backlogs"] * in_backlog
    )
    if unlike:
        logs += _own_ways(np.random.default_rng([seed, 1]), c, job, day, daylight[push], is_weekend[push])
    fails = dice.random(runs) < c["failures"] * np.array([1.3, 0.7])[is_later[push]]
    lengths_s = medians_s[job] * np.exp(logs) * np.where(fails, dice.uniform(0.02, 0.6, runs), 1)
    pool = job % c["pools"]
    # Each pool is about half full, and in a backlog has a third of its slots.
    sizes = [max(math.ceil(2 * lengths_s[pool == n].sum() / length_s), 9 // c["pools"]) for n in range(c["pools"])]
    is_slowed = (job == slowed) & (queued_s >= since_s)
    lengths_s *= 1 + slowdown * is_slowed

    free_s, attempts, delays_s = [[0.0] * size for size in sizes], [], dice.exponential(10, runs)
    for n in range(runs):
        start_s = max(queued_s[n], free_s[pool[n]][0]) + delays_s[n]
        heapq.heapreplace(free_s[pool[n]], start_s + lengths_s[n] * (3 if in_backlog[n] else 1))
        attempts.append(
            {
                "id": str(n),
                "name": f"job-{job[n]}",
                "pool": f"pool-{pool[n]}",
                "group_id": f"push-{push[n]}",
                "slots": 4 if is_large[n] else 1,
                "attrs": {"commit": f"c{push[n]}"},
                "host": f"host-{pool[n]}-{host[n]}" if c["hosts"] == "lasting" else f"vm-{n}",
                "outcome": "failure" if fails[n] else "success",
                "queued": queued_s[n],
                "running": start_s,
                "completed": start_s + lengths_s[n],
            }
        )
    since_s = attempts[np.argmax(is_slowed)]["running"]
    return Fleet(f"fleet-{seed}-{slowdown}", c, f"job-{slowed}", since_s, attempts)


def _own_ways(dice, c, job, day, daylight, is_weekend):
    """What no peer shows: more scatter of another shape, a daily and weekly rhythm, and luck that lasts for days."""
    logs = np.zeros(len(job))
    for own in (job == number for number in range(JOBS)):
        spells = np.convolve(dice.normal(0, dice.choice([0, 0.02, 0.04]), c["days"] + 3), np.full(4, 0.5), "valid")
        by_hour, by_weekend = dice.choice([0, 0, -0.15, 0.15], 2)
        scatter = _noise(dice, _character(dice), own.sum()) * dice.choice([0, 0.5])
        logs[own] = scatter + by_hour * daylight[own] + by_weekend * is_weekend[own] + spells[day[own]]
    return logs


def _noise(dice, c, runs):
    normal = dice.normal(0, c["noise"], runs)
    return {
        "log-normal": normal,
        "Student's t": dice.standard_t(3, runs) * c["noise"] * 0.8,
        "stragglers": normal + (dice.random(runs) < 0.05) * dice.uniform(0.5, 2.5, runs),
        "cache misses": normal + (dice.random(runs) < 0.2) * 0.5,
    }[c["tails"]]
