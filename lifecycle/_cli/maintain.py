"""`dump`, `rebuild` and `forget`."""

from __future__ import annotations

import shutil
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path

import click

from lifecycle._base.errors import LifecycleError, NotFound, UsageError
from lifecycle._base.text import count, printable
from lifecycle._collect.memory import system_folder
from lifecycle._store import Store, maintenance, open_store
from lifecycle._wire.rejects import to_line

from .lines import output_file, write_lines
from .options import TIME, current_settings, expect_batches, say, settings_options
from .progress import progress


@click.command("dump")
@click.option("--system", default="", help="Only this system")
@click.option("--since", type=TIME, help="Only the entities that are open, or have an event from then on; each whole")
@click.option("--until", type=TIME, help="Only the others: those that had ended by then")
@click.option("--rejects", is_flag=True, help="Also the rejects, in a form that `import events` restores")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="A file; .gz compresses it")
@settings_options
def dump_command(
    system: str, since: datetime | None, until: datetime | None, rejects: bool, output: Path | None
) -> None:
    """Write the events as lines, which `lifecycle import events` reads back."""
    with open_store(current_settings()) as store:
        if system:
            totals_of_known(store, system)
        lines = maintenance.dump_events(store, system, since, until)
        if rejects:
            lines = chain(lines, (to_line(reject) for _, reject in maintenance.stored_rejects(store, system)))
        with output_file(output) as file:
            written = write_lines(file, lines, "Dumping")
    say(f"Wrote {count(written, 'line')}" + (f" to {output}" if output else ""))


@click.command("rebuild")
@settings_options
def rebuild_command() -> None:
    """Try the rejects again, and fold every entity anew from its events. Other commands keep working meanwhile."""
    expect_batches()
    with open_store(current_settings(), to_write=True) as store, progress("Folding", "entities") as advance:
        rebuilt = maintenance.rebuild(store, advance)
    say(f"Folded {count(rebuilt.entities, 'entity', 'entities')}; {count(rebuilt.recovered, 'reject')} became events")


@click.command("forget")
@click.option("--system", required=True, help="The system to remove")
@click.option("--yes", is_flag=True, help="Do not ask")
@settings_options
def forget_command(system: str, yes: bool) -> None:
    """Remove one system's events, attempts and rejects from the store, and what its watchers remember.

    Stop its emitters and watchers first. Spans already sent, and records still in Kafka, stay where they are.
    """
    settings = current_settings()
    if not system:
        raise UsageError("--system needs a name")
    forget_watchers = partial(shutil.rmtree, system_folder(settings.home, system), ignore_errors=True)
    with open_store(settings, to_write=True) as store:
        if system in store.forgotten and not any(maintenance.totals(store, system).values()):
            forget_watchers()
            return
        totals = totals_of_known(store, system)
        events, attempts, rejects = (count(totals[noun + "s"], noun) for noun in ("event", "attempt", "reject"))
        what = f"the system {system!r} ({events}, {attempts}, {rejects}) from {store.name}"
        if not yes:
            try:
                yes = click.confirm(printable(f"Remove {what}? This cannot be undone"), err=True)
            except click.Abort:
                say("")
        if not yes:
            raise LifecycleError("nothing was removed. To remove it without being asked, add --yes")
        maintenance.forget(store, system, forget_watchers)
    say(f"Removed {what}")


def totals_of_known(store: Store, system: str) -> dict[str, int]:
    totals = maintenance.totals(store, system)
    known = [row["system"] for row in maintenance.systems(store)]
    if system not in known and not any(totals.values()):
        raise NotFound(f"there is no system {system!r}. The store has: {', '.join(known) or 'none'}")
    return totals
