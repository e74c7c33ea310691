"""The words that every layer shares: kinds, states, stages, outcomes, flags, and the limits on events."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple, get_args

Kind = Literal["job", "worker", "resource", "loop", "pool"]
State = Literal[
    "blocked",
    "queued",
    "assigned",
    "provisioned",
    "running",
    "suspended",
    "finishing",
    "killing",
    "completed",
    "killed",
    "requested",
    "stopping",
    "stopped",
]
Outcome = Literal["success", "failure", "error", "timeout", "cancellation", "skip"]


class StateMeaning(NamedTuple):
    rank: int
    """How far along an attempt is. States that can follow each other in either order share a rank."""
    order: int
    """The state's place in its kind's table."""
    stage: str | None
    """The stage that the state begins, or None if it ends the attempt."""


def _table(*rows: tuple[str, int, str | None]) -> dict[str, StateMeaning]:
    return {state: StateMeaning(rank, order, stage) for order, (state, rank, stage) in enumerate(rows)}


_MACHINE = _table(
    ("requested", 0, "booting"),
    ("running", 3, "running"),
    ("stopping", 4, "stopping"),
    ("stopped", 5, None),
)
STATES: dict[str, dict[str, StateMeaning]] = {
    "job": _table(
        ("blocked", 0, "blocked"),
        ("queued", 0, "queued"),
        ("assigned", 1, "provisioning"),
        ("provisioned", 2, "starting"),
        ("running", 3, "running"),
        ("suspended", 3, "suspended"),
        ("finishing", 4, "finishing"),
        ("killing", 4, "killing"),
        ("completed", 5, None),
        ("killed", 5, None),
    ),
    "worker": _MACHINE,
    "resource": _MACHINE,
    "loop": _table(("running", 3, "running"), ("completed", 5, None)),
    "pool": {},
}
ENDS = frozenset({"completed", "killed", "stopped"})
KINDS_WITH_ATTEMPTS = tuple(kind for kind, states in STATES.items() if states)
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
# In the order in which tables show them.
STAGES = (
    *("blocked", "queued", "provisioning", "starting", "booting", "running", "suspended"),
    *("finishing", "killing", "stopping", "down"),
)
# The fields that a retry takes over from the attempt before it.
INHERITED = ("name", "pool", "group_id", "slots")
# The notes of a pool that need a value of 0 or more.
COUNT_NOTES = frozenset({"max_slots", "reported_pending"})

# Two ways for an end to say that the attempt is over, but not when: its `source`, or its `note`.
LOST_SOURCE = "close-lost"
TIME_UNKNOWN_NOTE = "time_unknown"
# The flags that they give. Such an attempt's last stage and its total have no known length.
END_UNKNOWN_FLAGS = frozenset({"lost", "end_unknown"})

FLAGS = {
    "no_start": "its beginning was not seen, so its wait is unknown",
    "clock_skew": "an event was stamped up to a minute too early, and was moved",
    "went_back": "it was reported in an earlier state again",
    "after_end": "a state was reported after its end, and was ignored",
    "lost": "no end was reported, and close-lost closed it",
    "end_unknown": "its source says that it ended, but not when",
    "reused_id": "the scheduler gave its id to an earlier job too, so it is stored under a new one",
    "future": "an event is stamped more than a minute after now, and no answer uses it",
}

# How far clocks may disagree. An event stamped more than this after now has not happened yet.
MAX_SKEW = timedelta(seconds=60)
# One event fits in one Kafka record at the broker's default limit of 1 MiB.
MAX_EVENT_BYTES = 1_000_000
TOO_LARGE = f"the event is larger than the limit of {MAX_EVENT_BYTES:,} bytes"
# Characters in an id or a key of `attrs`; in a name, a pool and the like; in a reason, a URL or a value of `attrs`.
MAX_KEY = 1024
MAX_LABEL = 4096
MAX_TEXT = 65_536
MAX_ATTRS = 256
MAX_NEEDS = 20_000
# Zero and 2^32 seconds, which schedulers write for "unknown", fall outside these in every time zone.
EARLIEST = datetime(1971, 1, 1, tzinfo=UTC)
LATEST = datetime(2100, 1, 1, tzinfo=UTC)

FOLD_REVISION = 2
"""Of the fold's rules. Rows of a higher revision replace older ones."""
