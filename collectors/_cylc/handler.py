"""The events of one call of `lifecycle-cylc-handler`, Cylc's task event handler."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from lifecycle.events import Event

from .. import Context, Record, Reject
from .job import End, Job, job_events
from .logs import read_contact, read_job_files

# Cylc's event, and how the job ended if it did. Any other event changes no state.
EVENTS = {
    "submitted": None,
    "started": None,
    "succeeded": "succeeded",
    "failed": "failed",
    "retry": "failed",
    "submission failed": "submit-failed",
    "submission retry": "submit-failed",
}


def handled(values: dict[str, str], folder: Path | None, context: Context) -> list[Event | Reject]:
    """The events of one call. The job's files in the run's `folder`, where it has any, are more exact."""
    events = list(context.convert([Record(values, "Cylc's event handler")], partial(_events, folder, context)))
    return [*events, *context.rejects]


def _events(folder: Path | None, context: Context, record: Record[dict[str, str]]) -> Iterator[Event | Reject]:
    values = record.value
    event, (cycle, _, name) = values["event"], values["id"].partition("/")
    if event not in EVENTS or values["submit_num"] == "0":  # 0: `cylc set` on a task that never had a job
        return
    if not name or not values["submit_num"].isdecimal():
        raise ValueError(f"{values['id']!r} and {values['submit_num']!r} are not CYCLE/TASK and a submit number")
    submitted, started, finished = (context.time(values[f"{key}_time"]) for key in ("submit", "start", "finish"))

    job = Job(cycle, name, int(values["submit_num"]), record, values["platform_name"], values["job_runner_name"])
    how = EVENTS[event]
    if how != "submit-failed":  # after a failed submission, the values may be those of the job before
        job.submitted, job.starts = submitted, [started] if started and event != "submitted" else []
        job.runner_id = "" if values["job_id"] == "None" else values["job_id"]
    if folder:
        read_job_files(job, folder, context)
    if how == "submit-failed":
        if time := job.submitted or job.submit_refused:
            job.ends.append(End(time, "vanished" if job.submitted else how, "submission failed"))
    elif job.runner == "skip":
        job.starts, job.ends = [], [End(finished, "skipped", "run mode skip")] if finished else []
    elif how and finished and not (how == "succeeded" and job.kill_request):  # that would be `cylc set`
        job.ends.append(End(finished, how))
    contact = read_contact(folder, context) if folder else {}
    job.user = contact.get("CYLC_WORKFLOW_OWNER", "")
    attrs = {"cylc_version": contact.get("CYLC_VERSION", ""), "run_uuid": contact.get("CYLC_WORKFLOW_UUID", "")}
    yield from job_events(job, values["workflow"], attrs, context)
