"""From a seed to rounds of faults, and playing one round."""

import random
import time
from typing import NamedTuple

from . import invariants
from .faults import KINDS

# Most faults strike a pipeline that has recovered from the last one. The rest strike while it still recovers.
_RECOVERS_FIRST = 0.7


class Round(NamedTuple):
    seed: int
    number: int
    path: str
    kinds: list

    def __str__(self):
        return f"seed {self.seed}, round {self.number}"


def rounds(seed, faults, kinds, paths, per_round):
    """Kinds are dealt like cards, so each comes once before any comes twice."""
    chance = random.Random(seed)
    kinds = [kind for kind in kinds if set(paths) & set(KINDS[kind].paths)]
    dealt = []
    while kinds and len(dealt) < faults:
        dealt += chance.sample(kinds, len(kinds))
    made, filling = [], {}
    for kind in dealt[:faults]:
        path = chance.choice([path for path in KINDS[kind].paths if path in paths])
        if path not in filling or len(filling[path].kinds) == per_round:
            filling[path] = Round(seed, len(made) + 1, path, [])
            made.append(filling[path])
        filling[path].kinds.append(kind)
    return made


def play(round_, pipeline, struck):
    """Calls `struck(kind, detail, seconds)` after each fault. Returns what was compared, or raises Violation."""
    pipeline.start(on_small_disk="full-disk" in round_.kinds)
    for index, kind in enumerate(round_.kinds):
        chance, started = random.Random(f"{round_}, fault {index}"), time.monotonic()
        if chance.random() < _RECOVERS_FIRST or not index:
            pipeline.wait_for_flow()
        detail = KINDS[kind].strike(pipeline, chance)
        struck(kind, detail or "", time.monotonic() - started)
    pipeline.wait_for_flow()
    return invariants.check(pipeline)
