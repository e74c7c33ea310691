"""From one snapshot of a job to its events. What a later snapshot may revise is approximate, and gives way to it."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from .. import TIME_UNKNOWN, Context, Items, Record
from .shapes import Job

# A job's status, and its state.
STATES = {
    **dict.fromkeys(("created", "manual", "scheduled", "preparing"), "blocked"),
    **dict.fromkeys(("waiting_for_resource", "waiting_for_callback"), "blocked"),
    "pending": "queued",
    "running": "running",
    "canceling": "running",  # since when is not said
    "success": "completed",
    "failed": "completed",
    "skipped": "completed",
    "canceled": "killed",
}
OUTCOMES = {"success": "success", "skipped": "skip", "canceled": "cancellation"}
# A failed job's outcome, by its failure_reason. Any other reason is an `error`.
FAILURES: dict[str | None, str] = {
    **dict.fromkeys((None, "script_failure", "unknown_failure", "downstream_pipeline_failure"), "failure"),
    **dict.fromkeys(("job_execution_timeout", "job_execution_server_timeout", "stuck_or_timeout_failure"), "timeout"),
}
END_UNKNOWN = {"source": "gitlab", **TIME_UNKNOWN}

_UNSPLIT = {"state": "queued", "step": "blocked or queued"}
_ROUNDING_S = 2  # a webhook's times, and a reply's, are whole seconds

Change = dict[str, Any]


def job_events(record: Record[Any], job: Job, context: Context, seen_at: datetime | None) -> Items:
    """`seen_at` is when the snapshot was taken, which a file does not say. Raises ValueError."""
    changes, (server, project) = list(_changes(job, context, seen_at)), job.home
    context.cluster(server)
    pool = None if job.tag_list is None else ",".join(sorted(job.tag_list)) or "untagged"
    about = {
        "id": job.id,
        "name": job.name,
        "pool": "trigger" if job.is_trigger else pool,
        "slots": 0 if job.is_trigger else None,
        "group_id": job.pipeline_id,
        "url": job.web_url,
        "attrs": {
            "cluster": server,
            "workflow": project,
            "stage": job.stage,
            "branch": job.ref,
            "commit": job.sha,
            "user": job.username,
        },
    }
    return (context.event(record, **about | change) for change in changes)


def _changes(job: Job, context: Context, seen_at: datetime | None) -> Iterator[Change]:
    if (state := STATES.get(job.status)) is None:
        raise ValueError(f"unknown status {job.status!r}")
    if (created := context.time(job.created_at)) is None:
        raise ValueError("the job has no created_at")
    started, finished = context.time(job.started_at), context.time(job.finished_at)
    if job.status == "skipped":
        # It has no time. And it may yet run, under the same id, if a job before it is retried.
        yield {"time": created, **_end(job), "approximate": True} | (END_UNKNOWN if seen_at else {})
    elif state == "blocked":
        yield {"time": created, "state": "blocked", "reason": job.status}
    elif state == "queued":
        yield from _pending(job, created, seen_at)
    elif started:
        yield from _waits(job, created, started, context)
        # A webhook's start is rounded down, perhaps to before the API's `queued`.
        yield {"time": max(created, started), "state": "running", "host": job.runner_name, "approximate": job.from_hook}
    elif state == "running" or (job.status == "success" and not job.is_trigger):
        raise ValueError("the job has run, but has no started_at")
    else:
        yield from _waits_in_vain(job, created, finished or created, context)
    if state in ("completed", "killed") and job.status != "skipped":
        last = max(created, started or created)
        is_known = finished and finished >= last - timedelta(seconds=_ROUNDING_S)
        yield _end(job) | {"time": max(last, finished or last)} | ({} if is_known else END_UNKNOWN)


def _queued_since(job: Job, created: datetime, until: datetime) -> datetime | None:
    """None unless queued_duration fits into the job's life."""
    life_s = (until - created).total_seconds()
    if job.queued_duration is None or not 0 <= job.queued_duration <= life_s + _ROUNDING_S:
        return None
    return max(created, until - timedelta(seconds=job.queued_duration))


def _pending(job: Job, created: datetime, seen_at: datetime | None) -> list[Change]:
    """Its queued_duration runs up to the snapshot."""
    if seen_at and (queued := _queued_since(job, created, seen_at)):
        return [{"time": created, "state": "blocked"}, {"time": queued, "state": "queued", "approximate": True}]
    return [{"time": created, **_UNSPLIT, "approximate": True}]


def _waits(job: Job, created: datetime, started: datetime, context: Context) -> list[Change]:
    if queued := _queued_since(job, created, started):
        return [{"time": created, "state": "blocked"}, {"time": queued, "state": "queued"}]
    return _unsplit(created, context)


def _waits_in_vain(job: Job, created: datetime, finished: datetime, context: Context) -> list[Change]:
    """Of a job that never started. Older servers count its queued_duration up to the request, not up to its end."""
    if "queued_duration" not in job.model_fields_set:
        return _unsplit(created, context)
    if queued := _queued_since(job, created, finished):
        return [{"time": created, "state": "blocked"}, {"time": queued, "state": "queued", "approximate": True}]
    if job.queued_duration is not None:
        context.remark("its queued_duration is longer than its life, so its wait counts as blocked", counting="job")
    return [{"time": created, "state": "blocked"}]


def _unsplit(created: datetime, context: Context) -> list[Change]:
    context.warn("no usable queued_duration, so its time queued includes the wait for earlier stages", counting="job")
    return [{"time": created, **_UNSPLIT}]


def _end(job: Job) -> Change:
    if job.status != "failed":  # a webhook gives a failure_reason even then
        return {"state": STATES[job.status], "outcome": OUTCOMES[job.status]}
    outcome = FAILURES.get(job.failure_reason, "error")
    return {
        "state": "killed" if outcome == "timeout" else "completed",
        "outcome": outcome,
        "reason": job.failure_reason,
    }
