"""`sql`."""

from __future__ import annotations

import sys

import click

from lifecycle._present.output import print_table
from lifecycle._questions import Questions

from .options import PAIR, all_rows_option, current_settings, say, settings_options, table_format_option


@click.command("sql")
@click.argument("query")
@click.option("--param", "params", type=PAIR, multiple=True, help="A value for {KEY:Type} in the query")
@table_format_option
@all_rows_option
@settings_options
def sql_command(query: str, params: tuple[tuple[str, str], ...], format_: str, all_rows: bool) -> None:
    """Run a read-only ClickHouse query on the tables events, rejects, attempts and stages. `-` reads standard input.

    \b
    lifecycle sql "SELECT stage, avg(seconds) FROM stages GROUP BY stage"
    lifecycle sql "DESCRIBE attempts"
    """
    if query == "-":
        query = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    table = Questions(current_settings()).sql(query, dict(params))
    print_table(table, format_, all_rows=all_rows)
    if not table.rows:
        say("The query gave no rows")
