"""A forecast of a job's start as sentences, as a row and as JSON."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lifecycle._ask.eta import Eta
from lifecycle._base.table import Table
from lifecycle._base.text import clock, count, duration, in_zone, printable

from .wording import with_flags


def sentence(eta: Eta) -> str:
    """The answer, or that there is none and why."""
    job = f"job {eta.id}" if eta.id else f"a job of {count(eta.slots, 'slot')}"
    if eta.p50 is None or eta.p90 is None:
        return printable(f"No forecast for {job}. {with_flags(eta.basis)}")
    where = f" in the pool {eta.pool}" if eta.pool else ""
    half, most = (f"within {duration(seconds)}" if seconds else "at once" for seconds in (eta.p50, eta.p90))
    when = f"{most} (90% likely)" if half == most else f"{half} (50% likely), and {most} (90% likely)"
    with in_zone(eta.zone):
        return printable(f"As of {clock(eta.at)}, {job} starts{where} {when}.")


def facts(eta: Eta) -> list[str]:
    """Further sentences: the queue, what the figures rest on, and how well such forecasts have held."""
    lines = []
    if eta.ahead is not None:
        waited = f" It has waited {duration(eta.waited)}." if eta.waited else ""
        lines.append(f"Queued before it: {count(eta.ahead, 'job')}.{waited}")
    if eta.p50 is not None:
        lines.append(eta.basis)
        lines.append(
            "It could not be tried on any recent job."
            if eta.covered is None
            else f"Tried on {count(eta.checked, 'recent job')}, the 90% figure held for {eta.covered:.0%}."
        )
    return lines


def as_json(eta: Eta, spell: Callable[[str], str] = with_flags) -> dict[str, Any]:
    fields = {name: value for name, value in vars(eta).items() if name != "zone"}
    return {"summary": sentence(eta)} | fields | {"basis": spell(eta.basis), "caveats": list(map(spell, eta.caveats))}


def as_table(eta: Eta) -> Table:
    """One row."""
    row = {name: value for name, value in as_json(eta).items() if name not in ("summary", "caveats")}
    table = Table(list(row), [row], {"covered": "share"}, eta.caveats, eta.zone)
    table.units |= dict.fromkeys(("waited", "p50", "p90"), "seconds")
    return table
