"""Seeded histories on a grid of whole seconds, against a count of what was there in each second."""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from lifecycle._ask.reports import Filters
from lifecycle.fold import fold
from tests.reports.helpers import NOW, ask, life, note, pick, worker
from tests.support import at, event

pytestmark = pytest.mark.slow

SYSTEMS, POOLS = ("ci", "lab"), ("a", "b", "c")
PATHS = [
    ["blocked", "queued", "assigned", "assigned", "provisioned", "running", "finishing", "completed"],
    ["queued", "assigned", "queued", "queued", "running", "suspended", "running", "killing", "killed"],
    ["queued", "killing", "killed"],
    ["running", "completed"],
    ["completed"],
]


def history(seed):
    rng, events = random.Random(seed), []

    def timed(states, first):
        times = np.cumsum([first, *(rng.choice([0, 3, 20, 70]) for _ in states[1:])])
        return [(int(time), state, rng.choice("xy")) for time, state in zip(times, states, strict=True)]

    for system in SYSTEMS:
        for number in range(60):
            path = rng.choice(PATHS)
            changes = timed(path[: rng.choice([99, 99, rng.randint(1, len(path))])], rng.randrange(600))
            fields = {"pool": rng.choice(POOLS), "slots": rng.choice([1, 1, 3]), "name": rng.choice("mn")}
            fields |= {
                "host": f"{fields['pool']}{rng.randrange(6)}",
                "deadline": rng.choice([None, at(rng.randrange(700))]),
            }
            events += life(f"j{number % 45}", *changes, system=system, attempt=1 + number // 45, **fields)
            if changes[-1][1] not in ("completed", "killed") and rng.random() < 0.4:
                lost = {"approximate": True, "source": "close-lost", "attempt": 1 + number // 45}
                events.append(event(changes[-1][0] + 5, f"j{number % 45}", "completed", system=system, **lost))
        for number in range(10):
            states = (["requested", "running", "stopping", "stopped"] * 2)[: rng.randint(1, 8)]
            fields = {"pool": POOLS[number % 2], "slots": rng.choice([1, 4]), "attempt": 1 + number // 8}
            events += worker(
                f"{fields['pool']}{number % 8 // 2}", *timed(states, rng.randrange(100, 400)), system=system, **fields
            )
        for seconds in rng.sample(range(500), 10):
            kind = rng.choice(["max_slots", "reported_pending"])
            events.append(note(seconds, rng.choice(POOLS), kind, value=rng.randrange(9), system=system))
        events.append(note(0, "a", "change", reason="begins", system=system))
    return events


class Truth:
    def __init__(self, events):
        entities = defaultdict(list)
        for item in events:
            entities[item.system, item.kind, item.id].append(item)
        attempts = [attempt for group in entities.values() for attempt in fold(group)]
        self.jobs = [attempt for attempt in attempts if attempt.kind == "job"]
        self.workers = [attempt for attempt in attempts if attempt.kind == "worker"]
        self.notes = sorted((item for item in events if item.kind == "pool"), key=lambda item: item.time)

    def figure(self, system, pool, name, time):
        values = [n.value for n in self.notes if (n.system, n.id, n.note) == (system, pool, name) and n.time <= time]
        return values[-1] if values else None

    def pending(self, system, pool, time, hindsight=False):
        counts = Counter()
        for job in self.jobs:
            if (job.system, job.pool) == (system, pool) and (stage := stage_at(job, time)) in ("blocked", "queued"):
                counts["expired" if job.deadline and job.deadline <= time else stage] += 1
        return (
            counts["queued"],
            counts["blocked"],
            counts["expired"],
            self.figure(system, pool, "reported_pending", time),
        )

    def began_empty(self, system, pool):
        """Its first worker event is a request, and no job ran before that."""
        own = [one for one in self.workers + self.jobs if (one.system, one.pool) == (system, pool)]
        first = min((one.start_time for one in own if one.kind == "worker"), default=None)
        runs = [s.start_time for one in own if one.kind == "job" for s in one.stages if s.stage == "running"]
        return first and first <= min(runs, default=first)

    def capacity(self, system, pool, time, hindsight=False):
        heard = [worker for worker in self.workers if worker.system == system and worker.start_time <= time]
        slots, held = Counter(), 0
        for machine in heard:
            slots[machine.pool, stage_at(machine, time)] += machine.slots
        for job in self.jobs:
            if (job.system, job.pool) == (system, pool) and stage_at(job, time):
                stages = [stage.stage for stage in job.stages if stage.start_time <= time and stage.stage != "killing"]
                hosts = [stage_at(machine, time) for machine in heard if machine.id == job.host]
                if (
                    stages[-1:] not in (["blocked"], ["queued"])
                    and stage_at(job, time) != "suspended"
                    and (not hosts or "running" in hosts)
                ):
                    held += job.slots
        most = self.figure(system, pool, "max_slots", time)
        running = slots[pool, "running"] if any(machine.pool == pool for machine in heard) else most
        if running and hindsight and self.began_empty(system, pool) and all(one.pool != pool for one in heard):
            running = 0
        if running is None:
            return None, held, None, None, None
        return slots[pool, "booting"], min(held, running), max(running - held, 0), slots[pool, "stopping"], most


def stage_at(attempt, time):
    return next((s.stage for s in attempt.stages if s.start_time <= time < (s.end_time or NOW)), None)


def open_until(attempt):
    """An open wait is measured up to its deadline."""
    stage = attempt.stages[-1]
    return max(stage.start_time, attempt.deadline or NOW) if stage.stage in ("blocked", "queued") else NOW


def means(rows):
    known = [[value for value in column if value is not None] for column in zip(*rows, strict=True)]
    return pytest.approx(tuple(np.mean(column) if column else None for column in known), abs=1e-5)


def by_key(table, keys, columns):
    return dict(zip(pick(table, *keys), pick(table, *columns), strict=True))


@pytest.mark.parametrize("seed", [1, 2])
def test_pools_at_instants_and_over_time(embedded, seed):
    truth = Truth(events := history(seed))
    embedded.ingest(events)
    period, pools = Filters(since=at(90), until=at(630)), [(system, pool) for system in SYSTEMS for pool in POOLS]
    seconds = {}
    for name, columns in (
        ("pending", ("pending", "blocked", "expired", "reported")),
        ("capacity", ("booting", "busy", "idle", "stopping", "max_slots")),
    ):
        count = getattr(truth, name)
        seconds[name] = {
            pool: {second: count(*pool, at(second), hindsight=True) for second in range(90, 630)} for pool in pools
        }
        for time in sorted(item.time for item in events)[150::170]:
            found = by_key(ask(embedded, name, at=time), ("system", "pool"), columns)
            for pool in pools:
                expected = count(*pool, time)
                assert found.get(pool) == (expected if pool in found or any(expected) else None)
        assert by_key(ask(embedded, name, period, every_s=60), ("system", "pool", "time"), columns) == {
            (*pool, at(start)): means([row for second, row in seconds[name][pool].items() if 0 <= second - start < 60])
            for pool in pools
            for start in range(60, 630, 60)
        }
    idle = {}
    for pool in pools:
        known = {second: row[2] for second, row in seconds["capacity"][pool].items() if row[2] is not None}
        queued = sum(slots for second, slots in known.items() if seconds["pending"][pool][second][0])
        idle |= {pool: pytest.approx((sum(known.values()) / 3600, queued / 3600), abs=1e-6)} if known else {}
    assert by_key(ask(embedded, "idle", period), ("system", "pool"), ("idle_hours", "while_queued")) == idle


@pytest.mark.parametrize(("kind", "by_step"), [("job", False), ("job", True), ("worker", False)])
def test_latency_and_slowest(embedded, kind, by_step):
    truth = Truth(events := history(3))
    embedded.ingest(events)
    left, waiting = defaultdict(list), defaultdict(list)
    for attempt in truth.jobs if kind == "job" else truth.workers:
        if not attempt.stages or not at(50) <= attempt.start_time < at(500):
            continue
        sums = defaultdict(float)
        for stage in attempt.stages:
            last = (stage.stage, stage.step if by_step else "")
            for key in (last, ("total", "")):
                sums[key] += ((stage.end_time or open_until(attempt)) - stage.start_time).total_seconds()
        for key, length in sums.items():
            is_last = key in (last, ("total", ""))
            if not (is_last and "lost" in attempt.flags):
                (waiting if is_last and not attempt.end_time else left)[attempt.pool, *key].append(length)

    period = Filters(since=at(50), until=at(500))
    table = ask(embedded, "latency", period, kind=kind, by=["pool", "step"] if by_step else ["pool"])
    columns = "count", "mean", "p50", "p90", "p99", "max", "open", "mean_open", "oldest_open"
    found = {(row["pool"], row["stage"], row.get("step", "")): [row[key] for key in columns] for row in table.rows}
    assert found.keys() == left.keys() | waiting.keys()
    for key, row in found.items():
        done, there = left[key], waiting[key]
        expected = [len(done), *((np.mean(done), *np.percentile(done, [50, 90, 99, 100])) if done else [None] * 5)]
        assert row == pytest.approx([*expected, len(there), *((np.mean(there), max(there)) if there else [None] * 2)])
    for stage in ("total", "running") if not by_step else ():
        lengths = sorted((length for key in left if key[1] == stage for length in left[key]), reverse=True)
        assert [
            row[stage] for row in ask(embedded, "slowest", period, kind=kind, stage=stage, limit=9).rows
        ] == lengths[:9]


def test_throughput_and_stuck(embedded):
    truth = Truth(events := history(4))
    embedded.ingest(events)
    counts, stuck = Counter(), []
    for job in truth.jobs:
        firsts = [next((s.start_time for s in job.stages if s.stage == name), None) for name in ("queued", "running")]
        for column, time in enumerate([*firsts, job.end_time, job.end_time if job.outcome == "cancellation" else None]):
            if job.name == "m" and time and at(100) <= time < at(3000):
                counts[(time - at(0)).total_seconds() // 300, column] += 1
    table = ask(embedded, "throughput", Filters(name="m", since=at(100), until=at(3000)), every_s=300)
    assert pick(table, "time", "queued", "started", "ended", "cancellation") == [
        (at(bucket * 300), *(counts[bucket, column] for column in range(4))) for bucket in range(10)
    ]
    for attempt in truth.jobs + truth.workers:
        if (stage := stage_at(attempt, at(400))) not in (None, "blocked", "running", "suspended", "down"):
            others = [s.end_time for s in attempt.stages if s.stage != stage and s.start_time <= at(400)]
            until = min(at(400), attempt.deadline or NOW) if stage == "queued" else at(400)
            age = (until - max(others, default=attempt.start_time)).total_seconds()
            stuck += [(attempt.system, attempt.id, attempt.attempt, stage, age)] if age > 20 else []
    table = ask(embedded, "stuck", at=at(400), longer_than_s=20)
    assert len(stuck) > 5
    assert sorted(pick(table, "system", "id", "attempt", "stage", "age")) == sorted(stuck)
