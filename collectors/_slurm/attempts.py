"""Which job and attempt a run is.

Slurm keeps a requeued job's id, and tells its runs apart only by their Submit times. It also gives an old id to a new
job once its counter has wrapped or been reset. That job is stored as `ID~2`, the next as `ID~3`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from lifecycle.events import Event

from .. import AttemptNumbers, Context, KnownAttempt, Refused
from .runs import ENDS, Mark, Run

# With the default lifetime of a job's credential, this is how long Slurm holds a requeued job back.
_REQUEUE_DELAY_S = 121
# By how a run ended, how much later another run may be submitted and still be the same job. Slurm forgets an ended job
# after MinJobAge, 300 s by default, and only until then can `scontrol requeue` bring it back.
_SAME_JOB_S = {"COMPLETED": 300, **dict.fromkeys(("FAILED", "OUT_OF_MEMORY", "CANCELLED", "TIMEOUT"), 86400)}
_REQUEUED_WITHIN_S = 180 * 86400
_MAX_USES = 100


def stored_id(id: str, use: int) -> str:
    return f"{id}~{use}" if id and use > 1 else id


def about(run: Run, use: int) -> dict[str, Any]:
    """The run's descriptive fields, if it belongs to the `use`th job with its id."""
    if use == 1:
        return run.about
    attrs = run.about.get("attrs", {}) | {"reused_id": run.id}
    return run.about | {"group_id": stored_id(run.about.get("group_id") or "", use), "attrs": attrs}


class Job:
    """One job's attempts: those in the store, and those of the runs that it has taken."""

    def __init__(self, context: Context, id: str, use: int, stored: list[Event]) -> None:
        self.id, self.use, self.stored = id, use, stored
        self.runs: list[tuple[Run, KnownAttempt]] = []
        self.numbers = AttemptNumbers(context, stored)
        self._users: set[str] = set()
        self._end_states: dict[int, str] = {}
        for event in stored:
            if event.attrs and "user" in event.attrs:
                self._users.add(event.attrs["user"])
            if event.outcome and not event.note:
                self._end_states[event.attempt] = event.reason or "COMPLETED"

    def take(self, run: Run) -> bool:
        """False if the run is another job's. Give a job's runs oldest first."""
        known, end = self.numbers.known, run.first if run.lost else run.end
        user = run.about["attrs"].get("user")
        same = [attempt for attempt in known if _is_same(attempt, run)] if known else None
        if not same and known:
            if (user and self._users and user not in self._users) or any(self._is_apart(a, run) for a in known):
                return False
            same = [attempt for attempt in known if self._is_resize(attempt, run)]
            run.submit = None if same else run.submit
        if same:
            attempt = min(same, key=lambda attempt: abs(attempt.first_s - run.first))
            attempt.end_s = attempt.end_s or end
            if run.submit is None and attempt.submitted_s is not None:
                run.about = run.about | {"slots": None}  # the size of its last part is not that of the whole run
        else:
            attempt = self.numbers.add(run.first, end, submitted_s=run.submit, least=_least_restarts(run) + 1)
        if user:
            self._users.add(user)
        if run.state in ENDS:
            self._end_states[attempt.number] = run.state
        self.runs.append((run, attempt))
        return True

    def _is_apart(self, attempt: KnownAttempt, run: Run) -> bool:
        """Whether no requeue can lead from the earlier of the two to the later."""
        if attempt.first_s < run.first:
            state, end, submit = self._end_states.get(attempt.number, ""), attempt.end_s or attempt.first_s, run.first
        else:
            state, end, submit = run.state, run.end or run.first, attempt.first_s
        if state not in _SAME_JOB_S or run.restarts or (run.submit == run.start and submit < end):
            return submit - end > _REQUEUED_WITHIN_S
        return not -60 <= submit - end <= _SAME_JOB_S[state]

    def _is_resize(self, attempt: KnownAttempt, run: Run) -> bool:
        """The record after a resize is submitted and starts in one second, while the job is running."""
        started = any(event.attempt == attempt.number and event.state == "running" for event in self.stored)
        return started and run.submit == run.start and attempt.first_s < run.first < (attempt.end_s or math.inf)

    def check_zone(self, run: Run) -> None:
        """Raises Refused if the store has this very run, some hours earlier or later."""
        for attempt in self.numbers.known if run.start and run.end and run.state in _SAME_JOB_S else ():
            shift_s = run.first - attempt.first_s
            ends_alike = abs((run.end or 0) - shift_s - (attempt.end_s or 0)) in (0, 3600)
            alike = run.start == attempt.last_change_s + shift_s and run.state == self._end_states.get(attempt.number)
            if alike and ends_alike and 0 < abs(shift_s) <= 26 * 3600 and shift_s % 900 == 0:
                raise Refused(
                    f"job {run.id} is already stored, {abs(shift_s) / 3600:g} h {'earlier' if shift_s > 0 else 'later'}"
                    ", so an earlier import had another --tz. If that was wrong, `lifecycle forget` the system first"
                )

    def seq(self, run: Run, attempt: int, last: Mark) -> int:
        """For a run's last event: high enough that its pool and size stand, where an earlier import stated others."""
        place = attempt, last.state, last.time
        rivals = [event for event in self.stored if (event.attempt, event.state, event.time.timestamp()) == place]
        seq = max((event.seq for event in rivals), default=0)
        stated = ((getattr(e, key), run.about.get(key)) for e in rivals if e.seq == seq for key in ("pool", "slots"))
        return seq + any(old and new and old != new for old, new in stated)


def sort_into_jobs(
    context: Context,
    runs_by_id: Mapping[str, list[Run]],
    *,
    remembered: Mapping[str, Iterable[KnownAttempt]] | None = None,
) -> list[Job]:
    """The jobs that these runs belong to. `remembered` are a watcher's attempts, which the store may not have yet."""
    jobs = []
    for use in range(1, _MAX_USES + 1):
        names = [stored_id(id, use) for id in runs_by_id]
        stored = context.stored(names)
        of_other_jobs: dict[str, list[Run]] = {}
        for name, (id, runs) in zip(names, runs_by_id.items(), strict=True):
            job = Job(context, name, use, stored.get(name, []))
            if remembered is not None:
                numbers = {attempt.number for attempt in job.numbers.known}
                job.numbers.known += [a for a in remembered.get(name, ()) if a.number not in numbers]
            elif job.stored:
                for run in runs:
                    job.check_zone(run)
            for run in runs:
                if not job.take(run):
                    of_other_jobs.setdefault(id, []).append(run)
            if job.runs and use > 1:
                context.warn(
                    "has the id of another job, and is stored as ID~2, ID~3 and so on. If it is from another cluster, "
                    "`lifecycle forget` the system, and give each cluster its own --system",
                    counting="job",
                )
            if job.runs:
                jobs.append(job)
        if not (runs_by_id := of_other_jobs):
            return jobs
    raise Refused(f"more than {_MAX_USES} different jobs have the id {min(runs_by_id)}; check the column JobID")


def _is_same(attempt: KnownAttempt, run: Run) -> bool:
    if attempt.submitted_s is not None and run.submit is not None:
        return attempt.submitted_s == run.submit
    if run.start is None:
        return False
    if attempt.submitted_s is None:  # then it was first seen when it got its nodes, or soon after
        return run.start <= attempt.first_s <= (run.end or math.inf) + 1
    return attempt.first_s <= run.start <= (attempt.end_s or math.inf)


def _least_restarts(run: Run) -> int:
    """Without --duplicates and without the column Restarts, only the delay after a requeue shows that there was one."""
    if run.restarts is not None:
        return run.restarts
    return int(run.reason == "BeginTime" and run.eligible == run.first + _REQUEUE_DELAY_S)
