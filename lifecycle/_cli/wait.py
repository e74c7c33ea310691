"""`lifecycle wait`."""

from __future__ import annotations

import click

from lifecycle._ask.wait import wait_until_gone
from lifecycle._base.errors import UsageError
from lifecycle._base.text import clock
from lifecycle._present.output import print_notes

from .options import DURATION_S, current_settings, say, settings_options

_NUMBER = click.IntRange(0, 2**31 - 1)


@click.command("wait")
@click.argument("id_", metavar="ID")
@click.option("--system", metavar="NAME", help="Needed where several systems have the id")
@click.option("--attempt", type=_NUMBER, metavar="N", help="Only this attempt. With 0 it returns at once")
@click.option("--before", type=_NUMBER, metavar="N", help="All attempts before this one. With 1 it returns at once")
@click.option("--timeout", "timeout_s", type=DURATION_S, help="Exit 1 after this long, such as 10m. By default, never")
@settings_options
def wait_command(
    id_: str, system: str | None, attempt: int | None, before: int | None, timeout_s: float | None
) -> None:
    """Block until a job is really gone: every attempt has ended, and so has the job that it runs as.

    What has not been heard of yet does not count as gone. A job that waits for its own earlier attempts passes its
    attempt number as --before.
    """
    attempts = None
    if attempt is not None and before is not None:
        raise UsageError("give --attempt or --before, not both")
    if attempt is not None:
        attempts = range(max(attempt, 1), attempt + 1)
    elif before is not None:
        attempts = range(1, before)
    if attempts is not None and not attempts:
        say("There is no earlier attempt to wait for.")
        return
    found = wait_until_gone(current_settings(), id_, system, attempts, timeout_s, say)
    assert found.gone is not None
    which = f"Attempt {attempt} of " if attempt else f"Every attempt before {before} of " if before else ""
    say(f"{which}{id_} {'is reported as ended at' if found.doubts else 'is gone since'} {clock(found.gone)}.")
    print_notes(found.doubts)
