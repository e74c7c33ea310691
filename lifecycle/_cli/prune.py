"""`prune`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import click

from lifecycle._base.errors import UsageError
from lifecycle._base.text import clock, count
from lifecycle._store import open_store, pruning

from .lines import new_file, require_new, write_lines
from .maintain import totals_of_known
from .options import TIME, current_settings, say, settings_options


@click.command("prune")
@click.option("--older-than", "cut", type=TIME, required=True, help="An age such as 400d, or a date")
@click.option("--system", help="Only this system")
@click.option(
    "--archive",
    type=click.Path(dir_okay=False, path_type=Path),
    help="First write it to this new file, which `import events` restores; .gz compresses it",
)
@click.option("--yes", is_flag=True, help="Remove it. Without this, only say what would go")
@settings_options
def prune_command(cut: datetime, system: str | None, archive: Path | None, yes: bool) -> None:
    """Remove the jobs, workers and notes that were over by some time. Other commands keep working meanwhile.

    Open attempts, pools' sizes and what later work depends on stay. The time before is no longer covered.
    """
    if cut > datetime.now(UTC):
        raise UsageError(f"--older-than must lie in the past, and {clock(cut)} does not")
    if system == "":
        raise UsageError("--system needs a name. To prune every system, leave it out")
    if archive:
        require_new(archive)
    with open_store(current_settings(), to_write=yes) as store:
        if system:
            totals_of_known(store, system)
        if yes:
            removal = pruning.prune(store, cut, system or "", partial(_write, archive) if archive else None)
        else:
            removal = pruning.removable(store, cut, system or "")
    if not removal:
        say(f"Nothing to remove from before {clock(cut)}" + (", so no archive is written" if archive else ""))
        return
    say(f"{'Removed' if yes else 'Would remove'} from {store.name} what was over before {clock(cut)}:")
    for line in removal.lines():
        say(f"  {line}")
    if not yes:
        say("Nothing was changed. To remove it, add --yes" + ("" if archive else "; to keep a copy, --archive FILE"))


def _write(archive: Path, lines: Iterator[bytes]) -> None:
    with new_file(archive) as file:
        written = write_lines(file, lines, "Archiving")
    say(f"Wrote {count(written, 'line')} to {archive}, which `lifecycle import events` restores")
