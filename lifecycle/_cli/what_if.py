"""`lifecycle what-if`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import click

from lifecycle._ask.reports import Filters, parse_options
from lifecycle._ask.whatif import WHAT_IF, what_if
from lifecycle._base.text import printable
from lifecycle._present.output import escape_markdown, print_table
from lifecycle._present.wording import flag
from lifecycle._store import open_to_ask

from .filters import filter_options
from .options import current_settings, format_option, say, settings_options


@filter_options
@format_option
@settings_options
def _what_if(filters: Filters, format_: str, **given: Any) -> None:
    """Replay a pool's recorded jobs with another size, boot time, number of warm workers or load.

    Each combination of the changes is one scenario. With none, it tries some sizes around the recorded one.
    The row `replayed` is the model with nothing changed: the nearer it is to `recorded`, the better the forecast.
    """
    options = parse_options(WHAT_IF, given)
    with open_to_ask(current_settings()) as store:
        answer = what_if(store, filters, **options)
    table, sentence = answer.table, printable(answer.sentence)
    if format_ in ("table", "markdown"):
        click.echo(f"{escape_markdown(sentence) if format_ == 'markdown' else sentence}\n")
        table = replace(
            table, columns=[name for name in table.columns if any(row[name] is not None for row in table.rows)]
        )
    else:
        say(sentence)
    print_table(table, format_)


for option in reversed(WHAT_IF.options):
    click.option(flag(option.key), option.key, help=option.help, metavar=option.metavar, multiple=True)(_what_if)
what_if_command = click.command("what-if")(_what_if)
