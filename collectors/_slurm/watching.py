"""One poll of `watch slurm`."""

from __future__ import annotations

import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from lifecycle.events import Event

from .. import Context, KnownAttempt, Record, Reject, SourceDown
from .attempts import about, sort_into_jobs, stored_id
from .commands import Rows, Slurm
from .coverage import state_sharing
from .nodes import Node, changes, facts, merged, partition_sizes, read_nodes, shared_partitions
from .rows import RowReader, known_state
from .runs import ENDS, Run, to_events
from .spool import with_steps
from .tracks import Track

# Accounting hears of an end late, so each question to it reaches this far back before the last one.
_OVERLAP_S = 600
# After a long stop, each poll asks for this much of the gap: one question for all of it might never be answered.
_CATCH_UP_S = 12 * 3600
_MAX_NEEDS = 256

Key = tuple[str, float]
"""A run: its job's id, and its Submit time."""


def poll(context: Context, state: dict[str, Any]) -> Iterator[Event | Reject]:
    slurm = Slurm(context)
    settings = slurm.settings()
    cluster = settings.get("ClusterName", "")
    context.cluster(cluster)
    jobs = _Jobs(context, cluster, state)
    has_accounting = "slurmdbd" in settings.get("AccountingStorageType", "")
    if not has_accounting:
        context.remark("This cluster keeps no accounts, so a job that comes and goes between two polls may be missed.")
    # Accounting goes first: whatever it calls ended, and the queue then does not list, is really gone.
    asked = time.time()
    accounted = state.setdefault("accounted", asked)
    until = accounted + _CATCH_UP_S if asked - accounted > _CATCH_UP_S else None
    answered = has_accounting and jobs.try_accounting(lambda: slurm.ended_between(accounted - _OVERLAP_S, until))
    if answered:
        state["accounted"] = until or asked
    now = time.time()
    jobs.take_queue(slurm.queue(), now)
    node_rows = slurm.nodes()
    if has_accounting and (missing := jobs.vanished()):
        jobs.try_accounting(lambda: slurm.records_of(missing), only_tracked=True)
    yield from jobs.events(now)
    state["runs"] = msgspec.to_builtins(list(jobs.tracks.values()))
    sees_all_jobs = not context.options["user"] and "jobs" not in settings.get("PrivateData", "").split(",")
    yield from _node_events(context, state.setdefault("said", {}), node_rows, jobs, sees_all_jobs, now)
    if not sees_all_jobs:
        context.remark("Other users' jobs are hidden (--user or PrivateData), so no idle time is shown.")
    elif answered and until is None:
        context.covers(since=context.last_poll)
    elif not has_accounting and now - state.get("polled", now) < _listed_for_s(settings):
        context.covers()
    state["polled"] = now


def _listed_for_s(settings: dict[str, str]) -> float:
    """How long the queue still lists a job that has ended."""
    age = re.match(r"\d+", settings.get("MinJobAge", ""))
    return (int(age[0]) or math.inf) if age else 0


class _Jobs:
    def __init__(self, context: Context, cluster: str, state: dict[str, Any]) -> None:
        self.cluster = cluster
        tracks = (Track(**saved | {"run": Run(**saved["run"])}) for saved in state.get("runs", ()))
        self.tracks = {_key(track.run): track for track in tracks}
        self.listed: dict[Key, Run] = {}
        self._context = context
        self._reader = RowReader(context)
        self._recorded: dict[Key, Run] = {}
        self._dependencies: dict[Key, str] = {}
        self._unreadable: set[str] = set()

    def try_accounting(self, ask: Callable[[], Rows], *, only_tracked: bool = False) -> bool:
        """The queue is still worth watching while accounting is down."""
        try:
            rows = ask()
        except SourceDown as error:
            self._context.remark(f"Carrying on without accounting until it answers: {error}")
            return False
        by_id: dict[str, list[Key]] = {}
        for key in self.tracks:
            by_id.setdefault(key[0], []).append(key)
        for run in with_steps(self._context.convert(rows, self._runs)):
            # The record of a resized job has the time of the resize as its Submit, and may have it as its Start.
            key = _key(run)
            if key not in self.tracks and run.start and run.submit in (None, run.start):
                key = next((k for k in by_id.get(run.id, ()) if _runs_at(self.tracks[k].run, run.start)), key)
                if key != _key(run):
                    earlier = self.tracks[key].run
                    run.submit, run.eligible, run.start = earlier.submit, earlier.eligible, earlier.start
            if run.state in ENDS and (key in self.tracks or not only_tracked):
                self._recorded[key] = run
        return True

    def take_queue(self, rows: Rows, now: float) -> None:
        for run, dependency in self._context.convert(rows, self._queued_runs):
            if run.state == "COMPLETING" and (run.end is None or run.end > now + 30):
                # It is being requeued, and all but Submit and Eligible already describe its next run.
                run.state, run.start, run.end = "REQUEUING", None, None
                run.restarts = run.restarts and run.restarts - 1
            self.listed[_key(run)] = run
            self._dependencies[_key(run)] = dependency
        self._unreadable = {row.value["jobid"].removesuffix("+0") for row in rows} - {id for id, _ in self.listed}

    def _queued_runs(self, record: Record[dict[str, str]]) -> list[tuple[Run, str]]:
        row = record.value
        # The queue's times may be forecasts, so nothing can be told from them without the state.
        state = known_state(row.get("state", ""))
        row["state"] = {"REQUEUED": "PENDING", "RESIZING": "RUNNING"}.get(state, state)
        if row["state"] in ENDS:
            row["nodelist"] = row.get("nodelist") or "None assigned"
        return [(run, row["dependency"]) for run in self._runs(record)]

    def _runs(self, record: Record[dict[str, str]]) -> list[Run]:
        if "jobname" not in record.value:
            raise ValueError("the line does not have the fields that were asked for")
        return self._reader.runs(record.value | {"cluster": self.cluster}, record.place)

    def vanished(self) -> list[str]:
        """The jobs with a run that has left the queue, and of whose end nothing is known."""
        left = (key for key, track in self.tracks.items() if track.run.state not in ENDS and key not in self.listed)
        return sorted({re.split(r"[_+]", key[0])[0] for key in left if key not in self._recorded})

    def events(self, now: float) -> Iterator[Event | Reject]:
        self._start_tracks()
        newest = dict(sorted(self.listed))
        for key, track in list(self.tracks.items()):
            # A job that is listed in a state unknown to us has not left the queue.
            if key[0] in self._unreadable:
                continue
            listed, record = self.listed.get(key), self._recorded.get(key)
            phase = _update(track, listed, record)
            if listed is None and track.run.state not in ENDS and newest.get(key[0], 0) > key[1]:
                track.run.state = "REQUEUED"
            marks, id = track.advance(phase, now), stored_id(key[0], track.use)
            yield from to_events(self._context, id, track.attempt, marks, about(track.run, track.use), track.run.origin)
            track.run.about.pop("needs", None)
            if listed is None and record is None:
                del self.tracks[key]

    def _start_tracks(self) -> None:
        tasks: dict[str, list[str]] = {}
        for run in self.listed.values():
            tasks.setdefault(run.about["group_id"], []).append(run.id)
        fresh: dict[str, list[Run]] = {}
        for key, run in sorted((self._recorded | self.listed).items()):
            if key not in self.tracks:
                run.about["needs"] = _needs(run.id, self._dependencies.get(key, ""), tasks)
                fresh.setdefault(run.id, []).append(run)
        # The store may lag behind, or be out of reach beyond Kafka.
        remembered: dict[str, list[KnownAttempt]] = {}
        for (id, first), track in self.tracks.items():
            attempt = KnownAttempt(track.attempt, first, track.run.end, submitted_s=track.run.submit)
            remembered.setdefault(stored_id(id, track.use), []).append(attempt)
        for job in sort_into_jobs(self._context, fresh, remembered=remembered):
            for run, attempt in job.runs:
                self.tracks[_key(run)] = Track(attempt.number, run, use=job.use)


def _key(run: Run) -> Key:
    return run.id, run.first


def _runs_at(run: Run, time: float) -> bool:
    return run.start is not None and run.start <= time < (run.end or math.inf)


def _update(track: Track, listed: Run | None, record: Run | None) -> str:
    """Bring the track's run up to date. Returns its phase: empty unless it is still in the queue."""
    old = track.run
    phase = "" if listed is None or listed.state in ENDS else listed.state.replace("REQUEUING", "COMPLETING")
    if record is not None and phase in ("", "COMPLETING"):
        run = record
    elif listed is not None and listed.state == "REQUEUING":
        run = old
        run.state = "REQUEUED"
    else:
        run = listed or old
    if phase == "COMPLETING" and run.state not in ENDS and old.state in ENDS:
        run.state = old.state
    run.gone = max(run.gone or 0, old.gone or 0) or None
    run.about["needs"] = old.about.get("needs")
    if run.about["name"] == "allocation":  # what accounting says until it has been told the job's name
        run.about["name"] = old.about["name"]
    if old.start and old.about["slots"]:  # a job that shrinks keeps its size, or its past would seem idle
        run.about["slots"] = max(old.about["slots"], run.about["slots"] or 0)
    track.run = run
    return phase


def _needs(id: str, dependency: str, tasks: dict[str, list[str]]) -> list[str] | None:
    """From `afterok:7(unfulfilled),afterany:8_*(unfulfilled)`. A small array stands as its tasks."""
    needs: list[str] = []
    for kind, job, task in re.findall(r"(after[a-z]*):(\d+)(?:_(\d+|\*))?", dependency):
        if kind == "aftercorr" and "_" in id:
            needs.append(f"{job}_{id.partition('_')[2]}")
        elif task.isdigit():
            needs.append(f"{job}_{task}")
        else:
            needs += tasks[job] if 0 < len(tasks.get(job, ())) <= _MAX_NEEDS else [job]
    return needs or None


def _node_events(
    context: Context, said: dict[str, Any], rows: Rows, jobs: _Jobs, sees_all_jobs: bool, now: float
) -> Iterator[Event | Reject]:
    readable = list(context.convert(rows, lambda row: [read_nodes(row.value, context.options["one_pool"])]))
    nodes = merged(node for listed in readable for node in listed)
    state_sharing(context, [node.pools for node in nodes])
    # The CPUs of jobs that we cannot see are as good as another partition's.
    shared = shared_partitions(nodes) if sees_all_jobs else {pool for node in nodes for pool in node.pools}
    sizes = partition_sizes(nodes, shared, _busy_cpus(jobs.listed.values(), nodes))
    current = facts(nodes, shared, sizes, jobs.cluster)
    for key in () if len(readable) < len(rows) else said.keys() - current.keys():
        removed = {"state": "stopped", "reason": "no longer listed"} if key.startswith("node") else {"value": 0}
        current[key] = said[key][0] | removed
    yield from (context.event(**fields) for fields in changes(said, current, now))


def _busy_cpus(listed: Iterable[Run], nodes: list[Node]) -> Counter[str]:
    """By partition, as `capacity` counts them: a job on one node counts only while that node is running."""
    busy: Counter[str] = Counter()
    not_running = {node.name for node in nodes if node.state != "running"}
    for run in listed:
        if run.state not in (*ENDS, "PENDING", "SUSPENDED") and run.about["host"] not in not_running:
            busy[run.about["pool"]] += run.about["slots"] or 1
    return busy
