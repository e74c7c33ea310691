"""`lifecycle report`: one subcommand for each report."""

from __future__ import annotations

from typing import Any

import click

from .._output import print_table
from .._reports import REPORTS, Filters, Report, parse_options, report_sql, run_report
from .filters import filter_options
from .options import current_settings, format_option, settings_options

_show_sql_option = click.option("--show-sql", is_flag=True, help="Print the query, ready to run, instead of its answer")


def _built_in(report: Report) -> click.Command:
    @filter_options
    @format_option
    @_show_sql_option
    @settings_options
    def command(filters: Filters, format_: str, show_sql: bool, **given: Any) -> None:
        from .._store import open_store

        texts = {key: ["true"] if value is True else value for key, value in given.items() if value}
        options = parse_options(report, texts)
        with open_store(current_settings()) as store:
            answer = (report_sql if show_sql else run_report)(store, report.name, filters, **options)
        if isinstance(answer, str):
            click.echo(answer, nl=False)
        else:
            print_table(answer, format_)

    for option in reversed(report.options):
        kind: dict[str, Any] = {"metavar": option.metavar, "multiple": True} if option.metavar else {"is_flag": True}
        click.option(option.flag, option.key, help=option.help, **kind)(command)
    return click.command(report.name, help=report.question)(command)


class _Reports(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(REPORTS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in REPORTS:
            return _built_in(REPORTS[cmd_name])
        raise click.UsageError(f"there is no report {cmd_name!r}. Reports: {', '.join(REPORTS)}", ctx)


@click.group("report", cls=_Reports, invoke_without_command=True)
@settings_options
@click.pass_context
def report_command(ctx: click.Context) -> None:
    """Answer a question about many jobs or workers."""
    if ctx.invoked_subcommand is None:
        click.echo(ctx.get_help())
