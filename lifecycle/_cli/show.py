"""`lifecycle show`."""

from __future__ import annotations

import click

from lifecycle._ask.lookup import KINDS
from lifecycle._base.values import as_texts
from lifecycle._present.output import print_notes, print_table, to_json
from lifecycle._present.timeline import print_timeline
from lifecycle._questions import Questions

from .options import all_rows_option, at_option, current_settings, format_option, settings_options, tz_option


@click.command("show")
@click.argument("id_", metavar="ID")
@click.option("--system", metavar="NAME", help="Needed where several systems have the id")
@click.option("--kind", type=click.Choice(KINDS), help="By default a job, else whatever has the id")
@click.option("--events", is_flag=True, help="List the stored events instead")
@at_option
@tz_option
@format_option
@all_rows_option
@settings_options
def show_command(id_: str, format_: str, all_rows: bool, **given: object) -> None:
    """Show the timeline of one job, worker, resource, loop pass or pool.

    All its attempts share one time axis with the jobs that they run as. JSON has an object per attempt; CSV
    and Markdown have a row per stage.
    """
    timeline, events = Questions(current_settings()).show(id_, as_texts(given)), given["events"]
    if format_ == "table" and not events:
        print_timeline(timeline, all_rows=all_rows)
    elif events or not timeline.attempts:
        if format_ == "json":
            click.echo(to_json([event.model_dump(exclude_none=True) for event in timeline.events]))
        else:
            print_table(timeline.event_table(), format_, all_rows=all_rows)
    elif format_ == "json":
        click.echo(to_json(timeline.as_json()))
    else:
        print_table(timeline.stage_table(), format_)
    print_notes(timeline.notes)
