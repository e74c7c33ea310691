"""`lifecycle eta`."""

from __future__ import annotations

from typing import Any

import click

from lifecycle._ask.eta_question import ETA
from lifecycle._base.table import Table
from lifecycle._base.values import as_texts
from lifecycle._present.eta import as_json, as_table, facts, sentence
from lifecycle._present.output import escape_markdown, print_notes, print_table, to_json
from lifecycle._present.wording import flag
from lifecycle._questions import Questions

from .filters import filter_flags
from .options import all_rows_option, current_settings, settings_options, table_format_option


@click.argument("id_", metavar="[ID]", required=False)
@filter_flags
@table_format_option
@all_rows_option
@settings_options
def _eta(id_: str | None, format_: str, all_rows: bool, **given: object) -> None:
    """Forecast when a job will start, from the pool's own past.

    \b
    lifecycle eta 4711                                              a waiting job
    lifecycle eta --pool batch --slots 64 --attr time_limit_s=7200  one not yet submitted
    lifecycle eta --backtest --pool batch                           how good it has been here

    --name and --attr describe a job that is not yet submitted: give its user and time_limit_s if you can.
    In a backtest the filters choose the jobs that are scored.
    """
    answer = Questions(current_settings()).eta(id_, as_texts(given))
    if isinstance(answer, Table) or format_ in ("csv", "parquet"):
        print_table(answer if isinstance(answer, Table) else as_table(answer), format_, all_rows=all_rows)
        return
    lines = [sentence(answer), *facts(answer)]
    texts = {"table": "\n".join(lines), "markdown": "\n\n".join(map(escape_markdown, lines))}
    click.echo(texts.get(format_) or to_json(as_json(answer)))
    print_notes(answer.caveats)


for option in reversed(ETA.options):
    kind: dict[str, Any] = {"is_flag": True, "default": None} if option.flag else {"metavar": option.metavar}
    click.option(flag(option.key), option.key, help=option.help, **kind)(_eta)
eta_command = click.command("eta")(_eta)
