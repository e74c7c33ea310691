"""Jobs to feed the simulated schedulers. Nothing here or in those schedulers comes from the package."""

import math
import random
from dataclasses import dataclass

HOUR_S, DAY_S = 3600, 86400


@dataclass(frozen=True, eq=False)
class Job:
    id: str
    submit: float
    run: float
    slots: int = 1
    limit: float | None = None
    user: str = ""
    priority: int = 0
    group: str = ""
    name: str = ""
    needs: tuple[str, ...] = ()


def kth(folder, part, jobs=4000):
    """A stretch of the KTH log, whose machine has 100 slots. No job takes over 80, so that a fifth less holds all."""
    lines = (folder / "swf" / "KTH-SP2-1996-2.1-cln.swf").read_text().splitlines()
    rows = [line.split() for line in lines if line.strip() and not line.startswith(";")][round(part * jobs) :][:jobs]
    return [
        Job(
            id=row[0],
            submit=int(row[1]) - int(rows[0][1]),
            run=max(int(row[3]), 1),
            slots=min(max(int(row[4]), 1), 80),
            limit=max(int(row[8]), int(row[3]), 1),
            user=f"u{row[11]}",
            priority=int(row[11]) % 3,
        )
        for row in rows
    ]


def batch(seed, days=20):
    """Simulated jobs of many sizes, which keep 64 slots about two thirds full."""
    dice, jobs, now = random.Random(f"batch {seed}"), [], 0.0
    while (now := now + dice.expovariate(1 / 900)) < days * DAY_S:
        if dice.random() < _rhythm(now):
            user, slots = int(dice.paretovariate(0.8)) % 12, dice.choice((1, 1, 1, 2, 4, 4, 8, 8, 16, 32))
            usual_s = min(dice.lognormvariate(7.9, 1.1), 10 * HOUR_S)
            for number in range(dice.choice((1, 1, 1, 2, 4, 8)) if slots < 16 else 1):
                run = usual_s * dice.uniform(0.6, 1.4)
                limit = math.ceil(usual_s * 1.5 / HOUR_S) * HOUR_S
                jobs.append(Job(f"{len(jobs)}", now + number, run, slots, limit, f"u{user}", user % 3))
    return jobs


def pushes(seed, days=1, *, builds_first=False):
    """Simulated bursts of CI jobs of one slot each, which keep about 22 slots busy, and far more by day."""
    dice, jobs, now = random.Random(f"pushes {seed}"), [], 0.0
    while (now := now + dice.expovariate(1 / 330)) < days * DAY_S:
        if dice.random() < _rhythm(now):
            group, user = f"push-{len(jobs)}", f"u{int(dice.paretovariate(1)) % 8}"
            shared = {"user": user, "group": group, "priority": dice.choice((0, 0, 0, 1, 2))}
            needs = (f"{group}.build",) if builds_first else ()
            if builds_first:
                jobs.append(Job(needs[0], now, dice.lognormvariate(5.7, 0.3), name="build", **shared))
            for number in range(dice.choice((3, 6, 12, 20, 30, 60))):
                run = dice.lognormvariate(5.6 + number % 4 * 0.4, 0.4)
                jobs.append(Job(f"{group}.{number}", now, run, name=f"test-{number % 4}", needs=needs, **shared))
    return jobs


def _rhythm(now):
    """From 0.2 at night to 1 at noon."""
    return 0.6 - 0.4 * math.cos(now / DAY_S * 2 * math.pi)
