"""`lifecycle what-if`."""

from __future__ import annotations

from dataclasses import replace

import click

from lifecycle._ask.whatif import WHAT_IF
from lifecycle._base.text import printable
from lifecycle._base.values import as_texts
from lifecycle._present.output import escape_markdown, print_table
from lifecycle._present.wording import flag
from lifecycle._questions import Questions

from .filters import filter_flags
from .options import current_settings, say, settings_options, table_format_option


@filter_flags
@table_format_option
@settings_options
def _what_if(format_: str, **given: object) -> None:
    """Replay a pool's recorded jobs with another size, boot time, number of warm workers or load.

    Each combination of the changes is one scenario. With none, it tries some sizes around the recorded one.
    The row `replayed` is the model with nothing changed: the nearer it is to `recorded`, the better the forecast.
    """
    answer = Questions(current_settings()).what_if(as_texts(given))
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
    click.option(flag(option.key), option.key, help=option.help, metavar=option.metavar, multiple=option.multiple)(
        _what_if
    )
what_if_command = click.command("what-if")(_what_if)
