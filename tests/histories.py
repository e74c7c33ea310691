"""Seeded, unruly histories: ties, skew, stray states, approximate times, notes and retries."""

from lifecycle._base.vocabulary import STATES
from lifecycle.events import Event
from tests.support import at

TEXTS = ["a", "b", "", "it's\t\\ <b>é\n"]


def random_history(rng, id, system="ci"):
    kind = rng.choice(["job"] * 6 + ["worker", "worker", "resource", "loop", "pool"])
    events = []
    for _ in range(rng.randint(1, 12)):
        seconds = rng.choice([0, 10, 50, 100, 130, 500, rng.randrange(10**9) / 10**6])
        fields = {"time": at(seconds), "system": system, "kind": kind, "id": id, "attempt": rng.choice([1, 1, 1, 2, 4])}
        if kind == "pool" or rng.random() < 0.1:
            fields |= {"note": rng.choice(["error", "hello"]), "value": rng.choice([None, 1, 0.5])}
        else:
            fields["state"] = rng.choice(list(STATES[kind]))
        optional = {
            "approximate": True,
            "seq": rng.randint(0, 2),
            "slots": rng.randint(0, 4),
            "outcome": rng.choice(["success", "failure"]),
            "deadline": at(rng.randint(0, 1000)),
            "needs": [f"j{rng.randint(0, 5)}"],
            "attrs": {rng.choice("xy"): rng.choice(TEXTS)},
            "runs_as": {"system": "slurm", "id": rng.randint(1, 3), "attempt": rng.choice([None, 2])},
            **{name: rng.choice(TEXTS) for name in ("step", "pool", "name", "host", "group_id", "reason", "source")},
        }
        events.append(Event(**fields, **{name: value for name, value in optional.items() if rng.random() < 0.2}))
    return events


def random_histories(rng, count):
    """The same ids recur in two systems."""
    return [event for n in range(count) for event in random_history(rng, f"j{n // 2}", ("ci", "lab")[n % 2])]


def shuffled_batches(rng, events):
    """Every event at least once, some again, in any order, cut at random."""
    stream = events + rng.choices(events, k=len(events) // 2)
    rng.shuffle(stream)
    cuts = sorted(rng.sample(range(len(stream)), rng.randint(2, 8)))
    return [stream[start:end] for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True)]


def long_life(rng, id, count, system="ci"):
    """A worker's or resource's events in the order in which they come, which is mostly that of their times."""
    kind, states = rng.choice(["worker", "resource"]), list(STATES["worker"])
    rough = {state: rng.choice([0, 0, 0.3, 1]) for state in states}
    weights = [rng.choice([0.1, 1, 3]) for _ in states]
    gaps_s = rng.choice([[0, 1, 20], [0, 0.000001, 10, 59, 60, 61, 500], [100, 3000, 50_000]])
    retries, events, now_s, attempt = rng.choice([0, 0, 0.15]), [], 0, 1
    for _ in range(count):
        now_s += rng.choice(gaps_s)
        attempt += rng.random() < retries
        fields = {"time": at(now_s - rng.choice(gaps_s) * 3 * (rng.random() < 0.1)), "attempt": attempt}
        if retries and rng.random() < 0.05:
            fields["attempt"] = rng.randint(1, attempt + 1)
        if rng.random() < 0.1:
            fields["note"] = "hello"
        else:
            [state] = rng.choices(states, weights)
            fields |= {"state": state, "approximate": rng.random() < rough[state]}
            if state == "stopped" and fields["approximate"] and rng.random() < 0.3:
                fields |= rng.choice([{"note": "time_unknown"}, {"source": "close-lost"}])
        optional = {
            "seq": rng.randint(0, 2),
            "slots": rng.randint(0, 4),
            "outcome": rng.choice(["success", "failure"]),
            "deadline": at(rng.randint(0, 1000)),
            "needs": rng.choice([[], ["j1"]]),
            "attrs": {rng.choice(["x", "y", "reused_id"]): rng.choice(TEXTS)},
            "runs_as": {"system": "slurm", "id": rng.randint(1, 3), "attempt": rng.choice([None, 2])},
            **{name: rng.choice(TEXTS) for name in ("step", "pool", "name", "host", "group_id", "reason")},
        }
        fields |= {name: value for name, value in optional.items() if rng.random() < 0.15}
        events.append(Event(system=system, kind=kind, id=id, **fields))
    return events
