"""From a seed to rounds of faults, and playing one round."""

import random
import time
from collections import Counter
from typing import NamedTuple

from lifecycle._base.errors import LifecycleError

from . import commands, invariants
from .faults import KINDS
from .pipeline import Pipeline
from .processes import Violation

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
    """Kinds are dealt like cards, so each comes once before any comes twice. By default the deck is dealt once."""
    chance = random.Random(seed)
    kinds = [kind for kind in kinds if set(paths) & set(KINDS[kind].paths)]
    copies = [kind for kind in kinds for _ in range(KINDS[kind].copies - 1)]
    dealt, faults = [], faults or len(kinds) + len(copies)
    while kinds and len(dealt) < faults:
        dealt += chance.sample(kinds, len(kinds)) + chance.sample(copies, len(copies))
    made, filling = [], {}
    for kind in dealt[:faults]:
        path = chance.choice([path for path in KINDS[kind].paths if path in paths])
        if path not in filling or len(filling[path].kinds) == per_round:
            filling[path] = Round(seed, len(made) + 1, path, [])
            made.append(filling[path])
        filling[path].kinds.append(kind)
    return made


class Played(NamedTuple):
    faults: list
    """Each one's kind, a detail, and its seconds, which are None if it could not be struck here."""
    compared: Counter
    failure: str | None


def play(round_, folder, servers, defect, deadline):
    if time.monotonic() > deadline:
        return Played([], Counter(), "the run's time was up before it began")
    name = f"chaos_{round_.seed}_{round_.number}".replace("-", "n")
    setting, faults = (name, round_.path, folder / name, servers, defect), []
    try:
        if round_.path in commands.PATHS:
            with commands.Bench(*setting) as bench:
                _strike_all(round_, bench, faults)
                return Played(faults, bench.compared, None)
        with Pipeline(*setting, deadline) as pipeline:
            pipeline.start(on_small_disk="full-disk" in round_.kinds)
            _strike_all(round_, pipeline, faults, pipeline.wait_for_flow)
            pipeline.wait_for_flow()
            return Played(faults, invariants.check(pipeline), None)
    except (Violation, LifecycleError) as violation:
        return Played(faults, Counter(), str(violation))


def _strike_all(round_, target, faults, recover=lambda: None):
    for index, kind in enumerate(round_.kinds):
        chance, started = random.Random(f"{round_}, fault {index}"), time.monotonic()
        if chance.random() < _RECOVERS_FIRST or not index:
            recover()
        try:
            faults.append((kind, KINDS[kind].strike(target, chance) or "", time.monotonic() - started))
        except commands.NoSmallDisk:
            faults.append((kind, "mounting a small disk is not allowed here", None))
