"""`lifecycle report`: one subcommand for each report."""

from __future__ import annotations

import difflib
from pathlib import Path
from typing import Any

import click

from lifecycle._ask.reports import REPORTS, Report
from lifecycle._ask.reports.options import AT, LIMIT, SORT
from lifecycle._base.table import Table
from lifecycle._base.values import as_texts
from lifecycle._present.output import print_table
from lifecycle._present.wording import flag
from lifecycle._questions import Questions

from .filters import filter_flags
from .options import PAIR, all_rows_option, current_settings, say, settings_options, table_format_option

_QUESTIONS = [*((name, report.question) for name, report in REPORTS.items()), ("FILE.sql", "A question of your own")]
_show_sql_option = click.option("--show-sql", is_flag=True, help="Print the query, ready to run, instead of its answer")


def _print(answer: Table | str, format_: str, all_rows: bool) -> None:
    if isinstance(answer, str):
        click.echo(answer, nl=False)
    else:
        print_table(answer, format_, all_rows=all_rows)


def _built_in(report: Report) -> click.Command:
    @filter_flags
    @table_format_option
    @all_rows_option
    @_show_sql_option
    @settings_options
    def command(format_: str, all_rows: bool, show_sql: bool, **given: object) -> None:
        questions, texts = Questions(current_settings()), as_texts(given)
        answer = (questions.report_sql if show_sql else questions.report)(report.name, texts)
        _print(answer, format_, all_rows or "limit" in texts)

    for option in reversed(report.options):
        kind: dict[str, Any] = {"is_flag": True, "default": None} if option.flag else {"metavar": option.metavar}
        click.option(flag(option.key), option.key, help=option.help, multiple=option.multiple, **kind)(command)
    return click.command(report.name, help=report.question)(command)


def _own(path: Path) -> click.Command:
    @click.command(str(path))
    @click.option(
        "--param", "params", type=PAIR, multiple=True, help="The value of a parameter {KEY:Type} of the query"
    )
    @click.option("--at", metavar="TIME", help=AT.help)
    @click.option("--sort", metavar=SORT.metavar, help=SORT.help)
    @click.option("--limit", metavar=LIMIT.metavar, help=LIMIT.help)
    @filter_flags
    @table_format_option
    @all_rows_option
    @_show_sql_option
    @settings_options
    def command(
        params: tuple[tuple[str, str], ...], format_: str, all_rows: bool, show_sql: bool, **given: object
    ) -> None:
        """Run your own SELECT, read-only. The filters narrow the views that it reads."""
        questions = Questions(current_settings())
        answer = (questions.own_report_sql if show_sql else questions.own_report)(path, dict(params), as_texts(given))
        _print(answer, format_, all_rows or given["limit"] is not None)

    return command


class _Reports(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(REPORTS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in REPORTS:
            return _built_in(REPORTS[cmd_name])
        if cmd_name.lower().endswith(".sql"):
            return _own(Path(cmd_name))
        hint = "".join(f"Did you mean {near}? " for near in difflib.get_close_matches(cmd_name, REPORTS, 1))
        raise click.UsageError(f"there is no report {cmd_name!r}. {hint}Reports: {', '.join(REPORTS)}", ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Reports"):
            formatter.write_dl(_QUESTIONS)


@click.group("report", cls=_Reports, invoke_without_command=True, subcommand_metavar="NAME [OPTIONS]")
@settings_options
@click.pass_context
def report_command(ctx: click.Context) -> None:
    """Answer a question about many jobs or workers. `lifecycle report NAME --help` shows a report's options."""
    if ctx.invoked_subcommand is None:
        for name, question in _QUESTIONS:
            click.echo(f"{name:15}{question}")
        say("Run one with `lifecycle report NAME`; add --help for its options.")
