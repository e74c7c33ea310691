"""`emit` and `run`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, get_args

import click

from lifecycle._base.errors import UsageError
from lifecycle._base.vocabulary import ENDS
from lifecycle._emit.handles import _Handle
from lifecycle._emit.outlet import finish_all
from lifecycle._emit.tracer import DEFAULT_SYSTEM, Tracer
from lifecycle._emit.wrap import run_as_job
from lifecycle.events import Kind, Outcome, State

from .options import PAIR, F, current_settings, given_settings, say, settings_options


def _describing_options(command: F) -> F:
    options: list[Callable[[F], F]] = [
        click.option("--system", help=f"The scheduler or cluster, by default {DEFAULT_SYSTEM!r} [LIFECYCLE_SYSTEM]"),
        click.option("--attempt", type=click.IntRange(1), metavar="N", help="From 1. Inside the job, its own"),
        click.option("--name", help="What it is"),
        click.option("--pool", help="Its queue or pool"),
        click.option("--group-id", help="Its push, suite or workflow"),
        click.option("--host", help="Its worker or device"),
        click.option("--url", help="Its own page"),
        click.option("--slots", type=int, help="What a job takes or a worker offers"),
        click.option("--deadline", metavar="TIME", help="When the scheduler gives the job up"),
        click.option("--needs", multiple=True, metavar="ID", help="A job that it depends on; may be repeated"),
        click.option("--runs-as", metavar="SYSTEM:ID", help="The job that carries it in another scheduler"),
        click.option("--attr", "attrs", type=PAIR, multiple=True, help="An attribute; may be repeated"),
        click.option("--source", help="The component that reports it"),
        click.option("--no-ship", is_flag=True, help="Leave the log for `lifecycle ship`, and never wait for Kafka"),
    ]
    for option in reversed(options):
        command = option(command)
    return settings_options(command)


@click.command("emit")
@click.argument("state", type=click.Choice([*get_args(State), "note"]), metavar="STATE")
@click.argument("id_", metavar="ID", required=False)
@click.option("--kind", type=click.Choice(get_args(Kind)), default="job", help="By default, job")
@click.option("--at", metavar="TIME", help="RFC 3339 with an offset, or seconds since the epoch; by default now")
@click.option("--approximate", is_flag=True, help="It happened at that time or later")
@click.option("--time-unknown", is_flag=True, help="For an end: nobody knows when. --at is when it was last seen")
@click.option("--step", help="The scheduler's own name for this part of the state")
@click.option("--seq", type=int, help="Orders steps that share a time")
@click.option("--outcome", type=click.Choice(get_args(Outcome)))
@click.option("--reason", help="Free text")
@click.option("--note", help="The note's name, such as max_slots on a pool")
@click.option("--value", type=float, help="The note's number")
@click.option("--parent", help="For a resource, its worker's id")
@_describing_options
def emit_command(state: str, id_: str | None, kind: str, **options: Any) -> None:
    """Emit one event. Inside a job started by `lifecycle run`, ID defaults to that job's.

    \b
    STATE, for a job:           blocked queued assigned provisioned running suspended
                                finishing killing completed killed
    for a worker or resource:   requested running stopping stopped
    for a loop:                 running completed
    for any kind:               note

    \b
    lifecycle emit queued build-17 --system ci --pool linux
    lifecycle emit note linux --system ci --kind pool --note max_slots --value 600
    """
    current_settings()
    if state == "note" and not options["note"]:
        raise UsageError("a note needs its name: add --note NAME")
    if options["time_unknown"] and (state not in ENDS or options["note"]):
        raise UsageError("--time-unknown is for completed, killed and stopped, and cannot be used with --note")
    tracer, attempt, fields = _prepare(options)
    handle: _Handle = tracer.job(id_, attempt=attempt)
    if id_ is None and (kind != "job" or handle.id is None):
        raise UsageError("missing the argument ID")
    if kind != "job":
        handle = _Handle(tracer, id_, attempt or 1, {"kind": kind})
    if state == "note":
        handle.note(**fields)
    else:
        handle._emit("state", state, fields)
    if tracer.rejected or tracer.dropped:
        raise click.exceptions.Exit(1)


@click.command("run")
@click.argument("id_", metavar="ID")
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@_describing_options
def run_command(id_: str, command: tuple[str, ...], **options: Any) -> None:
    """Run a command as a job: `running`, then `completed`, or `killing` and `killed` on a signal.

    Signals and the exit status are passed on. The command runs even if its events cannot be written.

    \b
    lifecycle run build-17 --system ci --pool linux -- make -j8
    """
    tracer, attempt, fields = _prepare(options)
    try:
        status = run_as_job(tracer.job(id_, attempt=attempt, **fields), command)
    except OSError as error:
        say(f"lifecycle: cannot start {command[0]}: {error.strerror}")
        status = 127 if isinstance(error, FileNotFoundError) else 126
    raise click.exceptions.Exit(status)


def _prepare(options: dict[str, Any]) -> tuple[Tracer, int | None, dict[str, Any]]:
    settings: dict[str, Any] = {name: value for name, value in given_settings().items() if name != "clickhouse"}
    tracer = Tracer(options.pop("system"), ship=not options.pop("no_ship"), **settings)
    # Not left to the exit, where Python 3.12.0 to 3.12.2 start no thread, as connecting to Kafka does.
    click.get_current_context().call_on_close(finish_all)
    fields = {name: value for name, value in options.items() if value is not None and value != ()}
    if "attrs" in fields:
        fields["attrs"] = dict(fields["attrs"])
    if "runs_as" in fields:
        system, colon, id_ = fields["runs_as"].partition(":")
        if not colon:
            raise UsageError(f"--runs-as must be SYSTEM:ID, such as slurm:4711 (got {system!r})")
        fields["runs_as"] = {"system": system, "id": id_}
    if re.fullmatch(r"\d+(\.\d+)?", fields.get("at", "")):
        fields["at"] = float(fields["at"])
    return tracer, fields.pop("attempt", None), fields
