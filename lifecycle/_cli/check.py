"""`lifecycle check`."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from lifecycle._ask import left_out
from lifecycle._ask.check import CHECKS, Promise, Thresholds, run_checks
from lifecycle._ask.coverage import Moment, systems
from lifecycle._base.filters import Filters
from lifecycle._base.table import Table
from lifecycle._base.text import duration, printable
from lifecycle._present.output import print_notes, print_table
from lifecycle._present.wording import command_line
from lifecycle._store import open_to_ask

from .options import DURATION_S, TIME, F, current_settings, format_option, say, settings_options, tz_option

_DEFAULTS = Thresholds()


def _duration_option(flag: str, text: str) -> Callable[[F], F]:
    name = flag.removeprefix("--").replace("-", "_") + "_s"
    default_s = getattr(_DEFAULTS, name)
    return click.option(
        flag, name, type=DURATION_S, default=default_s, help=f"{text}; by default {duration(default_s)}"
    )


@click.command("check")
@click.option(
    "--pending",
    type=click.IntRange(min=0),
    metavar="N",
    default=_DEFAULTS.pending,
    help=f"pending: a pool has more pending jobs than this; by default {_DEFAULTS.pending}",
)
@_duration_option("--pending-for", "pending, starved, clogged: a wait is long once it passes this")
@_duration_option("--starved-for", "starved: a job has waited longer than this, even while others run")
@_duration_option("--stuck-for", "stuck: something has been starting or stopping for longer than this")
@_duration_option("--orphaned-for", "orphans: a resource has had no worker for longer than this")
@_duration_option("--idle-for", "idle: jobs have waited beside idle slots for this long")
@click.option(
    "--idle-share",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    default=_DEFAULTS.idle_share,
    help=f"idle: and that explains this share of their wait; by default {_DEFAULTS.idle_share}",
)
@_duration_option("--overlap-within", "overlap: a retry ran beside a killed attempt this recently")
@_duration_option("--silent-for", "silence: a system has sent nothing for longer than this")
@click.option(
    "--slo",
    type=Promise.parse,
    metavar="WAIT:SHARE",
    multiple=True,
    help="slo: fewer than this share of a pool's jobs start within this wait, such as 5m:0.95; may be repeated",
)
@click.option("--only", type=click.Choice(CHECKS), multiple=True, help="Make only this check; may be repeated")
@click.option("--skip", type=click.Choice(CHECKS), multiple=True, help="Turn this check off; may be repeated")
@click.option("--system", metavar="NAME", help="Only this system")
@click.option("--pool", metavar="NAME", help="Only this pool")
@click.option("--at", type=TIME, help="What would have tripped at this time; by default now")
@tz_option
@format_option
@settings_options
def check_command(
    only: tuple[str, ...],
    skip: tuple[str, ...],
    system: str | None,
    pool: str | None,
    at: datetime | None,
    format_: str,
    **limits: Any,
) -> None:
    """Print each threshold that is passed, with the command that tells more, and exit 1 if there is any.

    An empty store, or a system or pool never heard of, also exits 1. When all is well a table prints nothing on
    standard output.
    """
    checks = [name for name in CHECKS if name in (only or CHECKS) and name not in skip]
    if not limits["slo"] and "slo" in checks:
        if only:
            raise click.UsageError("--only slo needs a promise, such as --slo 5m:0.95")
        checks.remove("slo")
    with open_to_ask(current_settings()) as store:
        moment = Moment.of(at)
        findings = run_checks(
            store, Thresholds(**limits), system=system, pool=pool, checks=checks, at=at, moment=moment
        )
        checked = [records for name, records in systems(store, moment).items() if not system or name == system]
        caveats = left_out.pruned(checked, moment.now)
        caveats += left_out.at_limit(store, moment, Filters(system or "", pool or "", since=moment.now))
    if format_ == "table":
        for finding in findings:
            place = " ".join(filter(None, (finding.system, finding.pool and f"pool {finding.pool}")))
            click.echo(printable(f"{finding.check}{f' in {place}' if place else ''}: {finding.problem}"))
            click.echo(printable(f"  {command_line(finding.question)}"))
    else:
        rows = [vars(finding) | {"command": command_line(finding.question)} for finding in findings]
        print_table(Table(["check", "system", "pool", "problem", "command"], rows), format_)
    print_notes(caveats)
    if findings:
        raise click.exceptions.Exit(1)
    say(f"Nothing tripped. Checked: {', '.join(checks)}.")
