"""`watch github`: one poll of some repositories' runs and runners."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any

from .. import TIME_UNKNOWN, Context, Items, Record, RequestFailed, SourceDown
from .api import Api
from .jobs import STATES, Jobs, pool_of
from .runners import runner_events
from .shapes import Job, ListedRun, job_fields

_UNFINISHED = [status for status in STATES if status != "completed"]
# A run may be listed a little after its time, and our clock is not GitHub's.
_OVERLAP = timedelta(minutes=10)
# A rerun keeps its run's created_at. One that begins and ends between two polls is found only by listing these days.
_LONGEST_RUN = timedelta(days=35)
_SWEEP_EVERY = timedelta(hours=1)
_JOBS_END_WITHIN = timedelta(days=1)
# Over a longer pause between polls, we do not know which runners were up.
_LONGEST_PAUSE = timedelta(minutes=15)


def now() -> datetime:
    return datetime.now(UTC)


def poll(context: Context, state: dict[str, Any]) -> Items:
    if (rest_s := state.get("rest_until_s", 0) - now().timestamp()) > 0:
        raise SourceDown("GitHub's rate limit is used up", rest_s)
    with Api(context) as api:
        polling = _Poll(api, context, state)
        try:
            yield from polling.run()
        except SourceDown as error:
            if not polling.has_finished_a_run:
                raise
            # A long past takes more requests than an hour allows, so what is done must be remembered.
            state["rest_until_s"] = now().timestamp() + error.retry_after_s
            context.warn(f"Not all is fetched yet, and the next poll carries on: {error}")


class _Poll:
    """The state holds the time `since` which runs are wanted, the jobs' `pools`, the `runners` and `runner_lists`.

    For each of its `repositories` it has `since`, `polled` and `swept` as far as they are done, the runs that are
    `open`, and the updated_at of those lately `finished`.
    """

    def __init__(self, api: Api, context: Context, state: dict[str, Any]) -> None:
        self._api, self._context, self._state, self._jobs = api, context, state, Jobs(context)
        self._now = self._oldest_run = now()
        self._since = min(context.options["since"] or self._now, _time(state, "since") or self._now)
        self._pools = set(state.get("pools", ()))
        self.has_finished_a_run = False

    def run(self) -> Items:
        names, state, faults = self._context.options["repository"], self._state, []
        state["since"] = self._since.isoformat()
        repositories = sorted({each for name in names for each in self._api.repositories(name)})
        for repository in repositories:
            try:
                yield from self._repository(repository, state.setdefault("repositories", {}).setdefault(repository, {}))
            except RequestFailed as error:
                faults.append(f"{error}{'; GH_TOKEN must be able to read its Actions' * (error.status >= 400)}")
            finally:
                state["pools"] = sorted(self._pools)
        if len(faults) == len(repositories):
            raise SourceDown(faults[0] if faults else f"the token can see no repository of {', '.join(names)}")
        for fault in faults:
            self._context.warn(f"Left out, and no time counts as covered, until it can be read: {fault}")
        for repository in state["repositories"].keys() - set(repositories):
            for known in state["repositories"].pop(repository).get("open", {}).values():
                yield from self._give_up(known, "its repository is no longer listed")
        listed, runners = _time(state, "listed"), state.setdefault("runners", {})
        is_steady = listed is not None and self._now - listed <= _LONGEST_PAUSE
        had_runners = set(runners.get("up", {}).values())
        # All lists at once, since a machine may be in several under one name.
        records = [record for name in dict.fromkeys([*names, *repositories]) for record in self._runners(name)]
        earliest = listed if listed and is_steady else self._now
        yield from runner_events(records, self._context, runners, self._pools, earliest)
        state["listed"] = self._now.isoformat()
        if not faults:
            self._cover(["*"] if is_steady or not had_runners else sorted(self._pools - had_runners))

    def _cover(self, pools: list[str]) -> None:
        """GitHub deletes old runs, so the past is covered only from the oldest run that it still has."""
        covered_since = _time(self._state, "covered_since")
        if covered_since is None or self._since < covered_since:
            self._context.covers(max(self._since, self._oldest_run), covered_since or self._now)
            self._state["covered_since"] = self._since.isoformat()
        if covered := _time(self._state, "covered_until"):
            for pool in pools:
                self._context.covers(covered, self._now, pool=pool)
        self._state["covered_until"] = self._now.isoformat()

    def _repository(self, repository: str, memory: dict[str, Any]) -> Items:
        has_past = (_time(memory, "since") or datetime.max.replace(tzinfo=UTC)) <= self._since
        polled, swept = ((has_past and _time(memory, key)) or self._since for key in ("polled", "swept"))
        sweeps = self._now - swept > _SWEEP_EVERY or (not has_past and self._since < self._now)
        changed_since = (swept if sweeps else polled) - _OVERLAP
        # Rounded, so that the next poll asks for the same address, and gets a reply that costs no request.
        tomorrow, long_ago = _midnight(self._now + timedelta(days=1) + _OVERLAP), _midnight(self._now - _LONGEST_RUN)
        first = _midnight(swept - _LONGEST_RUN) if sweeps else changed_since.replace(minute=0, second=0, microsecond=0)
        records = list(self._api.runs(repository, first, tomorrow))
        for status in _UNFINISHED:
            records += self._api.runs(repository, long_ago, tomorrow, status=status)
        runs = {run.id: run for run in self._context.convert(records, self._read_run)}
        still_open, finished = memory.setdefault("open", {}), memory.setdefault("finished", {})
        for id, run in sorted(runs.items()):
            self._oldest_run = min(self._oldest_run, run.created_at)
            is_news = run.updated_at >= changed_since and finished.get(str(id)) != run.updated_at.isoformat()
            if is_news or run.status != "completed" or str(id) in still_open:
                yield from self._run(repository, id, run, memory)
        for id in sorted(set(map(int, still_open)) - runs.keys()):
            yield from self._run(repository, id, None, memory)
        swept = self._now if sweeps else swept
        memory.update(since=self._since.isoformat(), polled=self._now.isoformat(), swept=swept.isoformat())
        memory["finished"] = {id: at for id, at in finished.items() if datetime.fromisoformat(at) >= swept - _OVERLAP}

    def _read_run(self, record: Record[Any]) -> list[ListedRun]:
        return [ListedRun.read(record.value, self._context)]

    def _run(self, repository: str, id: int, run: ListedRun | None, memory: dict[str, Any]) -> Items:
        """An open run's memory has when it was last `seen`, its unfinished `jobs`, and until when some were `held`."""
        known = memory["open"].setdefault(str(id), {"seen": self._now.isoformat(), "jobs": [], "held": {}})
        try:
            if run is None:
                found = self._api.get(f"repos/{repository}/actions/runs/{id}")
                run = next(self._context.convert([found], self._read_run), None)
            records = self._api.jobs(repository, id)
        except RequestFailed as error:
            if error.status != 404:
                raise
            yield from self._give_up(memory["open"].pop(str(id)), "its run was deleted")
            return
        if run is None:
            return
        known.update(seen=self._now.isoformat(), jobs=[])
        yield from self._context.convert(records, lambda record: self._job(record, run, known))
        if run.status == "completed" and (not known["jobs"] or self._now - run.updated_at > _JOBS_END_WITHIN):
            known["seen"] = run.updated_at.isoformat()
            yield from self._give_up(memory["open"].pop(str(id)), "its run ended without it")
            memory["finished"][str(id)] = run.updated_at.isoformat()
            self.has_finished_a_run = True

    def _job(self, record: Record[Any], run: ListedRun, known: dict[str, Any]) -> Items:
        job = Job.read(job_fields(record.value), self._context)
        job.user = run.actor.login if run.actor else None
        if STATES.get(job.status) == "blocked":
            known["held"][str(job.id)] = self._now.isoformat()
        job.held_until = _time(known["held"], str(job.id))
        yield from self._jobs.events(record, job)
        known["jobs"] += [job.id] * (job.status != "completed")
        self._pools |= {pool_of(job.labels or ())} - {""}

    def _give_up(self, known: dict[str, Any], reason: str) -> Items:
        for id in known["jobs"]:
            fields = {"state": "completed", "time": known["seen"], "reason": reason, "source": "github"}
            yield self._context.event(id=id, **fields, **TIME_UNKNOWN)

    def _runners(self, name: str) -> list[Record[Any]]:
        memory = self._state.setdefault("runner_lists", {}).setdefault(name, {})
        # A refusal costs a request, so it is not asked for at each poll.
        if (refused := _time(memory, "refused")) and self._now - refused < _SWEEP_EVERY:
            return []
        try:
            records = self._api.runners(name)
        except RequestFailed as error:
            if memory.get("has_runners") or error.status >= 500:
                raise
            memory["refused"] = self._now.isoformat()
            self._context.remark(f"Runners are left out where the token may not list them (HTTP {error.status}).")
            return []
        memory["has_runners"] = bool(records)
        return records


def _time(memory: dict[str, Any], key: str) -> datetime | None:
    return datetime.fromisoformat(memory[key]) if key in memory else None


def _midnight(time: datetime) -> datetime:
    return time.replace(hour=0, minute=0, second=0, microsecond=0)
