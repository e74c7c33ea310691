"""`watch gitlab`: one poll of some projects.

The list of a project's jobs has no filter by time, and an old job can start at any time. So a poll reads the jobs of
each pipeline that has changed, or was busy at the poll before.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

from lifecycle.events import Event

from .. import Context, Http, Items, Record, RequestFailed, SourceDown, UsageError, items_of, rfc3339, token_for
from .jobs import END_UNKNOWN, STATES, job_events
from .shapes import jobs_in

# The statuses that change with no help. A pipeline that waits for a person or a timer is listed when it goes on.
_BUSY = ("waiting_for_resource", "waiting_for_callback", "preparing", "pending", "running", "canceling")
_OVERLAP = timedelta(minutes=5)  # replicas lag behind, and clocks differ


def poll(context: Context, state: dict[str, Any]) -> Items:
    url, projects = context.options["url"], list(context.options["project"])
    if not projects and not context.options["group"]:
        raise UsageError("say what to watch: a PROJECT, such as team/app, or --group PATH")
    token, began, faults = token_for(url, context, "GITLAB_TOKEN", "GITLAB_URL"), datetime.now(UTC), []
    with Http(f"{url}/api/v4", context, credentials=(lambda *_: {"PRIVATE-TOKEN": token}) if token else None) as api:
        for group in context.options["group"]:
            query = {"include_subgroups": "true", "archived": "false", "with_shared": "false", "order_by": "id"}
            listed = _items(api, f"groups/{quote(group, safe='')}/projects", query)
            levels = {str(_id(each)): each.value.get("builds_access_level") for each in listed}
            projects += [id for id, level in levels.items() if level != "disabled"]
        known_from = []
        for name in dict.fromkeys(projects):
            project = _Project(api, context, name, state.get(name, {}), began)
            try:
                yield from project.events()
            except RequestFailed as error:  # one project does not hold up the others
                faults.append(f"{error}{'; check GITLAB_TOKEN' if error.status in (401, 403, 404) else ''}")
            else:
                state[name] = project.state
                known_from.append(project.start)
    if faults and not known_from:
        raise SourceDown(faults[0])
    for fault in faults:
        context.warn(f"Left out until it can be read: {fault}")
    if context.options["all_jobs"] and known_from and not faults:
        # A project that is new, or that failed before, has caught up too.
        context.covers(min(context.last_poll or began, max(known_from)), began)


class _Project:
    """Its state has `listed`, the time of the last poll; `since`; and for each `busy` pipeline, its open jobs."""

    def __init__(self, api: Http, context: Context, name: str, saved: dict[str, Any], now: datetime) -> None:
        self._api, self._context, self._path = api, context, f"projects/{quote(name, safe='')}"
        self._saved = saved
        self.state: dict[str, Any] = saved | {"listed": now.timestamp(), "busy": {}}
        self.start = datetime.fromtimestamp(saved["listed"], UTC) if saved else context.last_poll or now
        if (since := context.options["since"]) and since.timestamp() < saved.get("since", now.timestamp()):
            self.start, self.state["since"] = min(self.start, since), since.timestamp()

    def events(self) -> Items:
        pipelines = set(map(int, self._saved.get("busy", ())))
        changed = {"updated_after": rfc3339(self.start - _OVERLAP)}
        for query in (changed, changed | {"source": "parent_pipeline"}):  # child pipelines are listed apart
            pipelines.update(map(_id, _items(self._api, f"{self._path}/pipelines", query)))
        if not self._saved:
            jobs = _items(self._api, f"{self._path}/jobs", {"scope[]": ["pending", "running"]})
            found = self._context.convert(jobs, lambda record: jobs_in(record.value, self._context))
            pipelines.update(job.pipeline_id for job in found if job.pipeline_id)
        for pipeline in sorted(pipelines):
            yield from self._pipeline(str(pipeline))

    def _pipeline(self, id: str) -> Items:
        before: dict[str, dict[str, str]] = self._saved.get("busy", {}).get(id, {})
        open_jobs: dict[str, dict[str, str]] = {}
        statuses: set[str | None] = set()

        def convert(record: Record[Any]) -> Items:
            (job,) = jobs_in(record.value, self._context)
            statuses.update((job.status, job.pipeline_status))
            times = dict(before.get(str(job.id), {}))
            for event in job_events(record, job, self._context, self._api.replied_at):
                if isinstance(event, Event) and event.state:
                    # Each poll would work out another time for a wait that has not ended in a start. The first stands.
                    if event.state == "queued" and event.approximate and "queued" in times:
                        continue
                    times[event.state] = rfc3339(event.time)
                yield event
            if STATES[job.status] not in ("completed", "killed"):
                open_jobs[str(job.id)] = times

        try:
            jobs = _items(self._api, f"{self._path}/pipelines/{id}/jobs", {"include_retried": "true"})
            yield from self._context.convert(jobs, convert)
        except RequestFailed as error:
            if error.status != 404:
                raise
            for job, times in before.items():
                last = max(times.values(), key=datetime.fromisoformat)
                yield self._context.event(id=job, state="killed", time=last, reason="pipeline deleted", **END_UNKNOWN)
        else:
            if statuses.intersection(_BUSY):
                self.state["busy"][id] = open_jobs


def _items(api: Http, path: str, query: dict[str, Any]) -> Iterator[Record[Any]]:
    return (item for page in api.pages(path, query | {"per_page": 100}) for item in items_of(page))


def _id(record: Record[Any]) -> int:
    match record.value:
        case {"id": int(id)}:
            return id
    raise RequestFailed(f"{record.place}: an item of the list has no id", 200)
