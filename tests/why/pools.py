"""Seeded random pools, and what `why` must say of them, worked out second by second from the plan of each pool."""

import random
from collections import Counter
from dataclasses import dataclass, field

from tests.support import at, event

END_S = 240
HOLDING = ("assigned", "running", "finishing")


@dataclass
class Planned:
    id: str
    slots: int
    states: list  # (second, state, step), at different seconds
    host: str | None = None
    deadline_s: int | None = None
    group_id: str = ""

    def state(self, second):
        return next((state for start, state, _ in reversed(self.states) if start <= second), None)

    def holds(self, second):
        states = [state for start, state, _ in self.states if start <= second and state != "killing"]
        return bool(states) and states[-1] in HOLDING

    def expired(self, second):
        return self.deadline_s is not None and second >= self.deadline_s

    def waits(self, second):
        """A wait whose end was never seen is over at its deadline."""
        has_no_end = all(state == "queued" for start, state, _ in self.states if start > second)
        return self.state(second) == "queued" and not (has_no_end and self.expired(second))

    def queued_since(self, second):
        while self.state(second - 1) == "queued":
            second -= 1
        return second


@dataclass
class Pool:
    system: str
    jobs: list = field(default_factory=list)
    workers: list = field(default_factory=list)
    caps: dict = field(default_factory=dict)

    def events(self):
        common = {"system": self.system, "pool": "p"}
        for job in self.jobs:
            deadline = None if job.deadline_s is None else at(job.deadline_s)
            described = {"slots": job.slots, "host": job.host, "deadline": deadline, "group_id": job.group_id}
            for second, state, step in job.states:
                yield event(second, job.id, state, step=step, **described, **common)
        for worker in self.workers:
            for second, state, _ in worker.states:
                yield event(second, worker.id, state, kind="worker", slots=worker.slots, **common)
        for second, value in self.caps.items():
            yield event(second, "p", kind="pool", note="max_slots", value=value, system=self.system)

    def capacity(self, second):
        """None before anything is known."""
        cap = next((self.caps[start] for start in sorted(self.caps, reverse=True) if start <= second), None)
        slots = Counter()
        for worker in self.workers:
            slots[worker.state(second)] += worker.slots
        if not any(worker.state(second) for worker in self.workers):
            if cap is None:
                return None
            slots["running"] = cap
        not_running = {worker.id for worker in self.workers if worker.state(second) not in (None, "running")}
        held = sum(job.slots for job in self.jobs if job.holds(second) and job.host not in not_running)
        busy = min(held, slots["running"])
        live = slots["requested"] + slots["running"] + slots["stopping"]
        return {
            "idle": slots["running"] - busy,
            "booting": slots["requested"],
            "unrequested": max(0, (cap or 0) - live),
            "stopping": slots["stopping"],
            "busy": busy,
        }

    def pending(self, second):
        return [job for job in self.jobs if job.state(second) == "queued" and not job.expired(second)]

    def causes(self, jobs, since_s=0, until_s=END_S):
        total = Counter()
        for second in range(since_s, until_s):
            sizes, pending = self.capacity(second), self.pending(second)
            for job in jobs:
                if job.waits(second):
                    total.update(_instant(job, second, sizes, pending))
        return dict(total)

    def held_while(self, waiting, since_s=0, until_s=END_S):
        """Slot-seconds by group, over the seconds in which any of these jobs waited."""
        held = Counter()
        for second in range(since_s, until_s):
            not_running = {worker.id for worker in self.workers if worker.state(second) not in (None, "running")}
            if any(job.waits(second) for job in waiting):
                for job in self.jobs:
                    held[job.group_id] += job.slots * (job.holds(second) and job.host not in not_running)
        return +held

    def started_while(self, waiting):
        return Counter(
            job.group_id
            for job in self.jobs
            for second, state, _ in job.states
            if state in HOLDING and job.state(second - 1) == "queued" and waiting.waits(second)
        )


def _instant(job, second, sizes, pending):
    if job.expired(second):
        return {"expired": 1}
    if sizes is None:
        return {"unknown": 1}
    wanted, got = sum(other.slots for other in pending), {}
    for cause, size in sizes.items():
        got[cause] = min(size, wanted - sum(got.values()))
    no_later = [other for other in pending if other.states[0][0] <= job.states[0][0]]
    if sizes["busy"] and any(other.slots > sizes["idle"] for other in no_later):
        got["too_few"] = got.pop("idle")
    handed_out = sum(got.values())
    return {cause: part / handed_out for cause, part in got.items() if part} or {"no_workers": 1}


_JOB_PATHS = (
    ["queued", "running", "completed"],
    ["blocked", "queued", "queued", "assigned", "running", "finishing", "completed"],
    ["queued", "assigned", "queued", "running", "completed"],
    ["queued", "blocked", "queued", "running", "completed"],
    ["queued", "killing", "killing", "killed"],
    ["queued", "running", "killing", "killed"],
    ["queued", "running"],
    ["queued"],
)
_WORKER_PATHS = (
    ["requested", "running", "stopping", "stopped"],
    ["running", "stopped", "running"],
    ["requested", "running"],
    ["requested", "stopped"],
)


def random_pool(seed):
    rng = random.Random(seed)

    def timed(path):
        # On a coarse grid, so that changes of different entities often fall together.
        seconds = sorted(rng.sample(range(0, END_S, rng.choice([1, 10])), len(path)))
        return [
            (second, state, f"step-{index}") for index, (second, state) in enumerate(zip(seconds, path, strict=True))
        ]

    pool = Pool(f"seed-{seed}")
    pool.caps = {rng.randrange(END_S // 2): rng.choice([0, 4, 9, 24]) for _ in range(rng.choice([0, 1, 3]))}
    pool.workers = [Planned(f"w{n}", rng.randint(1, 6), timed(rng.choice(_WORKER_PATHS))) for n in range(seed % 4 * 3)]
    for n in range(rng.choice([3, 8, 14])):
        job = Planned(f"j{n}", rng.choice([1, 1, 2, 3, 8]), timed(rng.choice(_JOB_PATHS)), group_id=rng.choice("abc"))
        job.host = rng.choice([None, "w0", "w1", "w4", "stranger"])
        job.deadline_s = rng.choice([None, None, rng.randrange(END_S)])
        pool.jobs.append(job)
    return pool
