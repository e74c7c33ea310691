"""Synthetic jobs, as the calls that a scheduler would make. The same name always gives the same calls."""

import itertools
import random
from typing import NamedTuple

_AT_ONCE = 6


class Call(NamedTuple):
    id: str
    attempt: int
    state: str
    at_ms: int
    fields: dict

    def make(self, tracer):
        getattr(tracer.job(self.id, attempt=self.attempt), self.state)(at=self.at_ms / 1000, **self.fields)


def calls(name, start_s):
    """Endless. A few jobs are under way at any time, so every fault cuts through some."""
    chance = random.Random(name)
    jobs = (_job(f"{name}-{number}", start_s * 1000 + number * 100, chance) for number in itertools.count())
    under_way = [next(jobs) for _ in range(_AT_ONCE)]
    while True:
        index = chance.randrange(_AT_ONCE)
        yield under_way[index].pop(0)
        under_way[index] = under_way[index] or next(jobs)


def _job(id, at_ms, chance):
    made = []
    for attempt in range(1, chance.choice([1, 1, 1, 2]) + 1):
        states = [
            ("queued", {"pool": chance.choice(["linux", "gpu"]), "name": "büild", "attrs": {"try": str(attempt)}}),
            ("assigned", {"host": f"vm-{chance.randrange(9)}"}),
            ("running", {"step": "fetch"}),
            ("running", {"step": "test"}),
            ("finishing", {}),
        ]
        if chance.random() < 0.2:
            states[chance.randrange(1, 5) :] = [("killing", {}), ("killed", {"reason": "superseded"})]
        else:
            states.append(("completed", {"outcome": chance.choice(["success", "failure"])}))
        for state, fields in states:
            at_ms += chance.randrange(1, 9000)
            made.append(Call(id, attempt, state, at_ms, fields))
    return made
