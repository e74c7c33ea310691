"""Why a cause is unknown or a wait in doubt, and what to do about it."""

from __future__ import annotations

from lifecycle._ask.coverage import Period, seconds_in
from lifecycle._ask.lookup import listed
from lifecycle._base.message import Caveat, Question
from lifecycle._base.text import clock, duration


def no_size(pool: str) -> Caveat:
    return Caveat(
        "The pool had reported neither a worker nor its size. State the size with a max_slots note, or with ",
        Question("import", params={"slots": f"{pool or 'POOL'}=N"}),
        ".",
    )


def shared_hosts(others: list[str]) -> Caveat:
    return Caveat(
        f"The pool shares hosts with {listed(others)}, so slots that look free may have been busy there. "
        "To treat a Slurm machine as one pool, import it with ",
        Question("import", "slurm", {"one_pool": "NAME"}),
        ".",
    )


def uncovered(gaps: list[Period], consequence: str) -> Caveat:
    when = listed([f"{clock(since)} to {clock(until)}" for since, until in gaps], 3)
    return Caveat(
        f"For {duration(seconds_in(gaps))} ({when}) the records may not have all of the pool's jobs, so {consequence}. "
        "Import that period too or, if a file has all of it, say so with ",
        Question("import", params={"covers": "FROM..TO"}),
        ".",
    )


def outlier(system: str, id: str, share: float) -> Caveat:
    return Caveat(
        f"{id} alone makes up {share:.0%} of this waiting. Check its times: ",
        Question("show", id, {"system": system}),
        ".",
    )
