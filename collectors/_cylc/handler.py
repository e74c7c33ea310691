"""`lifecycle-cylc-handler`: a task event handler that appends to the local log."""

from __future__ import annotations

import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import click

from lifecycle._cli.options import current_settings, settings_options
from lifecycle._errors import LifecycleError
from lifecycle._log import LogWriter
from lifecycle._rejects import to_line
from lifecycle._text import printable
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


def handled(values: dict[str, str], folder: Path | None, context: Context) -> Iterator[Event | Reject]:
    """The events of one call. The job's files in the run's `folder`, where it has any, are more exact."""
    record = Record(values, "Cylc's event handler")
    event, (cycle, _, name) = values["event"], values["id"].partition("/")
    if event not in EVENTS or values["submit_num"] == "0":  # 0: `cylc set` on a task that never had a job
        return
    try:
        if not name or not values["submit_num"].isdecimal():
            raise ValueError(f"{values['id']!r} and {values['submit_num']!r} are not CYCLE/TASK and a submit number")
        submitted, started, finished = (context.time(values[f"{key}_time"]) for key in ("submit", "start", "finish"))
    except ValueError as error:
        yield context.reject(record, str(error))
        return

    job = Job(cycle, name, int(values["submit_num"]), record, values["platform_name"], values["job_runner_name"])
    how = EVENTS[event]
    if how != "submit-failed":  # after a failed submission, the values may be those of the job before
        job.submitted, job.starts = submitted, [started] if started and event != "submitted" else []
        job.runner_id = "" if values["job_id"] == "None" else values["job_id"]
    if folder:
        yield from read_job_files(job, folder, context)
    if how == "submit-failed":
        if time := job.submitted or job.submit_refused:
            job.ends.append(End(time, "vanished" if job.submitted else how, "submission failed"))
    elif job.runner == "skip":
        job.starts, job.ends = [], [End(finished, "skipped", "run mode skip")] if finished else []
    elif how and finished and not (how == "succeeded" and job.kill_request):  # that would be `cylc set`
        job.ends.append(End(finished, how))
    contact = read_contact(folder, context) if folder else {}
    attrs = {"cylc_version": contact.get("CYLC_VERSION", ""), "run_uuid": contact.get("CYLC_WORKFLOW_UUID", "")}
    yield from job_events(job, values["workflow"], attrs, context)


@click.command("lifecycle-cylc-handler", context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("event")
@click.argument("workflow")
@click.argument("id")
@click.argument("submit_num")
@click.argument("platform_name")
@click.argument("job_runner_name")
@click.argument("job_id")
@click.argument("submit_time")
@click.argument("start_time")
@click.argument("finish_time")
@click.option("--system", default="cylc", show_default=True, metavar="NAME", help="The system's name.")
@click.option("--runs-as-system", default="slurm", show_default=True, metavar="NAME", help="That of the Slurm jobs.")
@settings_options
def main(system: str, runs_as_system: str, **values: str) -> None:
    """Record one Cylc task event. Each argument is the template variable of that name, such as %(event)s."""
    folder = os.environ.get("CYLC_WORKFLOW_RUN_DIR")
    # Cylc writes its times with an offset, and finding the local zone by name would need the extra [server].
    context = Context(system, tz=datetime.now().astimezone().tzinfo, options={"runs_as_system": runs_as_system})
    faults: list[str] = []
    try:
        settings = current_settings()
    except LifecycleError as error:
        raise click.UsageError(printable(str(error))) from None
    topic = settings.topic if settings.kafka else None
    log = LogWriter(settings.home, topic, settings.log_max_bytes, lambda _, message: faults.append(message))
    for item in handled(values, Path(folder) if folder else None, context):
        log.append(to_line(item) + b"\n")
        if isinstance(item, Reject):
            faults.append(item.cause)
    log.seal()
    if faults:
        raise click.ClickException(printable(faults[0]))


if __name__ == "__main__":
    main()
