"""Waiting until a job is really gone: its attempts have ended, and so have the jobs that they run as."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from lifecycle._base.errors import LifecycleError, Unavailable
from lifecycle._base.message import Caveat
from lifecycle._base.settings import Settings
from lifecycle._base.text import clock, duration, printable
from lifecycle._store import Store, connect, fold_log
from lifecycle.fold import Attempt

from .coverage import Moment, systems
from .history import carriers_of, history_of, name_of, note_reuse
from .lookup import describe, known_entity, listed, quoted

_POLL_S = 1.0
# How long one statement may take, so that a frozen store cannot outlast the timeout by much.
_STATEMENT_S = (10.0, 60.0)


@dataclass
class Presence:
    """What is known of a job's being there. It is gone only when `waiting_for` is empty."""

    waiting_for: list[str] = field(default_factory=list)
    gone: datetime | None = None
    """The latest end, once all have come."""
    doubts: list[str] = field(default_factory=list)
    """A sentence for each end that is approximate, is contradicted by later events, or may be another job's."""
    notes: list[str] = field(default_factory=list)
    """Why an end that is awaited may not come."""


def presence(store: Store, id: str, system: str | None = None, attempts: range | None = None) -> Presence:
    """Look once at these attempts of a job, by default at all that any event names. Raises Ambiguous."""
    moment = Moment.of()
    entity = known_entity(store, id, system, "job", moment=moment)
    if entity is None:
        return Presence([f"the first event of a job {quoted(id)}" + (f" in {quoted(system)}" if system else "")])
    history = history_of(store, entity, moment)
    wanted = attempts if attempts is not None else sorted({event.attempt for event in history.events})
    known = {attempt.attempt: attempt for attempt in history.attempts if attempt.attempt in wanted}
    carriers, jobs = carriers_of(store, list(known.values()), moment)
    jobs[entity] = history

    found = Presence()
    if len(known) < len(wanted) or not known:
        number = next((number for number in wanted if number not in known), 1)
        found.waiting_for.append(f"attempt {number} of {describe(entity)}, of which no state is known yet")
    watched: list[tuple[str, Attempt]] = []
    for number, attempt in known.items():
        watched.append((name_of(attempt), attempt))
        if attempt.runs_as:
            carries = f", which carries attempt {number}"
            watched += [(f"{name_of(carrier)}{carries},", carrier) for carrier in carriers[number]]
            if not carriers[number]:
                job = describe((attempt.runs_as.system, "job", attempt.runs_as.id))
                which = f"attempt {attempt.runs_as.attempt} of " if attempt.runs_as.attempt else ""
                found.waiting_for.append(f"{which}{job}{carries} and of which no state is known yet")
    for name, attempt in watched:
        if attempt.end_time is None:
            stage = attempt.stages[-1]
            step = f" ({printable(stage.step)})" if stage.step else ""
            found.waiting_for.append(f"{name.removesuffix(',')}: {stage.stage}{step} since {clock(stage.start_time)}")
        elif attempt.approximate:
            untimed = jobs[attempt.system, "job", attempt.id].untimed_end(attempt)
            cause = untimed or "it was gone then or later"
            found.doubts.append(Caveat(f"The end of {name} at {clock(attempt.end_time)} is only approximate: {cause}."))
    left_out = [
        note
        for job in jobs.values()
        for note in job.caveats([one for _, one in watched if (one.system, "job", one.id) == job.entity], moment)
    ]
    if not found.waiting_for:
        found.gone = max(attempt.end_time for _, attempt in watched if attempt.end_time)
        found.doubts += left_out + [note for job in jobs for note in note_reuse(store, job, moment)]
        return found
    awaited_systems = {attempt.system for _, attempt in watched if attempt.end_time is None}
    found.notes = left_out + [
        f"The records of {name} end at {clock(records.horizon)}. Its end can only come from a new import or a watcher."
        for name, records in systems(store, moment).items()
        if name in awaited_systems and records.ended
    ]
    return found


def wait_until_gone(
    settings: Settings,
    id: str,
    system: str | None = None,
    attempts: range | None = None,
    timeout_s: float | None = None,
    tell: Callable[[str], object] = lambda _: None,
) -> Presence:
    """Block until `presence` says gone. `tell` hears each change in what is awaited, which may be the store itself.

    It looks at least once, and raises LifecycleError when the time is up.
    """
    deadline = time.monotonic() + (float("inf") if timeout_s is None else timeout_s)
    limit_s = _STATEMENT_S[1] if timeout_s is None else min(max(timeout_s, _STATEMENT_S[0]), _STATEMENT_S[1])
    store: Store | None = None
    told = ""
    with contextlib.ExitStack() as stack:
        while True:
            try:
                store = store or stack.enter_context(contextlib.closing(connect(settings, limit_s)))
                fold_log(store, settings)
                found = presence(store, id, system, attempts)
            except Unavailable as error:
                found = Presence([f"the store ({error})"])
            if not found.waiting_for:
                return found
            awaited = listed(found.waiting_for, 5, "; and for ")
            if found.notes:
                awaited = printable(" ".join([f"{awaited}.", *found.notes]))
            left_s = deadline - time.monotonic()
            if left_s <= 0:
                raise LifecycleError(f"timed out after {duration(timeout_s or 0)}, still waiting for {awaited}")
            if awaited != told:
                tell(f"Waiting for {awaited}")
                told = awaited
            time.sleep(min(_POLL_S, left_s))
