"""`lifecycle why`."""

from __future__ import annotations

from datetime import datetime

import click

from lifecycle._ask.why import HOLDER_COLUMNS, Wait, explain_job, explain_pool
from lifecycle._base.errors import UsageError
from lifecycle._present.output import print_notes, render, to_json
from lifecycle._present.why import as_json, as_text, cause_table, sentence
from lifecycle._store import open_to_ask

from .options import TIME, at_option, current_settings, format_option, say, settings_options


@click.command("why")
@click.argument("id_", metavar="[ID]", required=False)
@click.option("--attempt", type=click.IntRange(min=1), metavar="N", help="By default the last")
@click.option("--pool", metavar="NAME", help="Instead of one job, all that waited in this pool")
@click.option("--since", type=TIME, help="With --pool: a time, or how long ago, such as 7d")
@click.option("--until", type=TIME, help="With --pool: by default now, or where the records end")
@click.option("--system", metavar="NAME", help="Needed where several systems have the id or the pool")
@click.option(
    "--by",
    metavar="KEY",
    help=f"Say who held the slots by {', '.join(HOLDER_COLUMNS)} or a key of attrs; by default group_id, else user",
)
@at_option
@format_option
@settings_options
def why_command(
    id_: str | None,
    attempt: int | None,
    pool: str | None,
    since: datetime | None,
    until: datetime | None,
    system: str | None,
    by: str | None,
    at: datetime | None,
    format_: str,
) -> None:
    """Explain why a job waited, or still waits, and who held the slots or was served meanwhile.

    The time queued is split into causes that add up to it: idle, too_few, booting, unrequested, stopping, busy,
    no_workers, unknown and expired. JSON is one object; CSV has a row per cause.
    """
    if (id_ is None) == (pool is None):
        raise UsageError("give a job's ID or --pool NAME, and not both")
    if pool is None and (since or until):
        raise UsageError("--since and --until go with --pool: a job's wait is always explained whole")
    if pool is not None and attempt:
        raise UsageError("--attempt goes with a job's ID")
    with open_to_ask(current_settings()) as store:
        wait: Wait = (
            explain_job(store, id_ or "", system, attempt, at=at, by=by)
            if pool is None
            else explain_pool(store, pool, system, since, until, at=at, by=by)
        )
    if format_ == "json":
        click.echo(to_json(as_json(wait)))
    elif format_ == "csv":
        click.echo(render(cause_table(wait), "csv"), nl=False)
        say(sentence(wait))
    else:
        click.echo(as_text(wait, format_), nl=False)
    if format_ != "markdown":
        print_notes(wait.caveats)
