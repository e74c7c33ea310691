"""`lifecycle why`."""

from __future__ import annotations

import click

from lifecycle._ask.why import HOLDER_COLUMNS
from lifecycle._base.values import as_texts
from lifecycle._present.output import print_notes, render, to_json
from lifecycle._present.why import as_json, as_text, cause_table, sentence
from lifecycle._questions import Questions

from .options import TIME, at_option, current_settings, format_option, say, settings_options, tz_option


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
@tz_option
@format_option
@settings_options
def why_command(id_: str | None, format_: str, **given: object) -> None:
    """Explain why a job waited, or still waits, and who held the slots or was served meanwhile.

    The time queued is split into causes that add up to it: idle, too_few, booting, unrequested, stopping, busy,
    no_workers, unknown and expired. JSON is one object; CSV has a row per cause.
    """
    wait = Questions(current_settings()).why(id_, as_texts(given))
    if format_ == "json":
        click.echo(to_json(as_json(wait)))
    elif format_ == "csv":
        click.echo(render(cause_table(wait), "csv"), nl=False)
        say(sentence(wait))
    else:
        click.echo(as_text(wait, format_), nl=False)
    if format_ != "markdown":
        print_notes(wait.caveats)
