"""`lifecycle-cylc-handler`: a task event handler that appends to the local log."""

from __future__ import annotations

import os
from datetime import datetime
from pathlib import Path

import click

from lifecycle._base.errors import LifecycleError
from lifecycle._base.text import printable
from lifecycle._log import LogWriter
from lifecycle._wire.rejects import to_line
from lifecycle.collectors import Context, Reject
from lifecycle.collectors._cylc.handler import handled

from .options import current_settings, settings_options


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
