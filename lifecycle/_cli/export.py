"""`lifecycle export`."""

from __future__ import annotations

from typing import Any

import click

from lifecycle._ask.reports import Filters
from lifecycle._base.errors import NotFound
from lifecycle._base.text import count
from lifecycle._pipeline.spans import Exporter, Selection
from lifecycle._store import open_store

from .filters import filter_options
from .options import current_settings, say, settings_options
from .progress import progress

_FILTERS = ("system", "pool", "name", "group_id", "attrs", "since", "until")


@click.command("export")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--kind", type=click.Choice(["job", "worker", "resource", "loop"]), help="Only this kind")
@click.option("--all", "all_", is_flag=True, help="Everything, also what was sent before")
@filter_options
@settings_options
def export_command(ids: tuple[str, ...], kind: str | None, all_: bool, filters: Filters) -> None:
    """Send the spans of ended attempts to the collector that OTEL_EXPORTER_OTLP_ENDPOINT names.

    With no id or filter, sends all that were not yet sent, of any period. With one, sends those that it selects,
    whether or not they were sent before.
    """
    asked: dict[str, Any] = {"ids": ids, "kind": kind} | {name: getattr(filters, name) for name in _FILTERS}
    given = {name: value for name, value in asked.items() if value}
    selection = Selection(again=all_ or bool(given), **given)
    with open_store(current_settings(), to_write=True) as store:
        exporter = Exporter(store)
        missing = selection.missing_ids(store)
        total = selection.count(store)
        if total:
            _send(exporter, selection, total)
    if missing or (given and not total):
        which = f" with the id {', '.join(missing)}" if missing else ""
        raise NotFound(f"no ended attempt{which} matches. An attempt has spans only once it has ended")
    if not total:
        say("Nothing to send: no ended attempt is unsent. --all sends everything again.")


def _send(exporter: Exporter, selection: Selection, total: int) -> None:
    try:
        with progress("Sending spans", "attempts", total) as advance:
            exporter.export(selection, advance)
    finally:
        of = f"{exporter.sent:,} of " if exporter.sent < total else ""
        say(f"Sent {of}{count(max(total, exporter.sent), 'attempt')} to {exporter.place}.")
