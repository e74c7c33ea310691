"""Settling the instant or the period that a report is about, and saying how much of it the records cover."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta

from lifecycle._ask.coverage import Moment, Period, Records, merged, seconds_in
from lifecycle._base.errors import UsageError
from lifecycle._base.message import Caveat, Message, Param, Question
from lifecycle._base.text import clock, duration

from . import buckets
from .explain import listing
from .model import Request

MOST_BUCKETS = 20_000
_PERIOD = (Param("since"), " and ", Param("until"))
_SILENT = timedelta(hours=1)
# A smaller part of the period left out is a routine matter.
_NOTABLE_GAP = 0.05
_STATE_COVERAGE = (
    " If a file holds all jobs of a longer period, say so: ",
    Question("import", "", {"covers": "FROM..TO"}),
    ".",
)


def instant(request: Request) -> None:
    """It is the moment, or `until` if that is earlier."""
    until = request.filters.until
    if until and until < request.moment.now:
        request.moment = Moment.of(until, request.moment.now)
    request.instant = True
    if request.filters.since:
        request.notes.append(Message("This is about one instant, so ", Param("since"), " hides nothing."))


def periods(request: Request) -> dict[str, Period]:
    """The period, cut to each system's records as in the view `_periods`."""
    since, until = request.filters.since, request.filters.until
    cut = {
        name: (max(since or one.first_event, one.first_event), min(until, one.horizon) if until else one.period_end)
        for name, one in request.records.items()
    }
    return {name: (start, end) for name, (start, end) in cut.items() if start < end}


def period_s(request: Request) -> float:
    """The period's length in the system where it is longest."""
    return max((seconds_in([period]) for period in periods(request).values()), default=0)


def cut(request: Request, length: buckets.Length) -> None:
    """Cut the period into buckets. Where no system has records, the time between two buckets is one more."""
    since, until, zone = request.params["since"], request.params["until"], request.filters.tz
    ends, spans = periods(request), []
    for name, records in request.records.items():
        # An event from a clock that runs a little fast lies past the period's end.
        first, last = max(since, records.first_event), min(until, records.as_of)
        spans += [(first, max(last, ends.get(name, (last, last))[1]))]
    spans = merged((first, last) for first, last in spans if first <= last)
    if seconds_in(spans) / buckets.usual_s(length) > MOST_BUCKETS:
        raise UsageError(
            Param("every"),
            f" {buckets.in_words(length)} cuts {duration(seconds_in(spans))} into more than {MOST_BUCKETS:,} "
            "buckets: make it longer, or shorten the period with ",
            *_PERIOD,
        )
    request.params["every_s"] = length
    request.edges = sorted({edge for span in spans for edge in buckets.edges(length, zone, *span)}) or request.edges


def note_horizon(request: Request, systems: Iterable[str]) -> None:
    """Where an answer has something open in these systems, say if the records stop well before the moment."""
    for name in sorted(request.records.keys() & set(systems)):
        records = request.records[name]
        if records.ended:
            text = f"Unfinished work in {name} is shown as it was when the records end, at {clock(records.horizon)}."
            if not records.covers_horizon(request.filters.pool):
                text += " A job left unfinished by an earlier import may have ended since: import it again to be sure."
            request.notes.append(Caveat(text))
        elif (silence := request.moment.now - records.as_of) > _SILENT:
            request.notes.append(
                Caveat(
                    f"The newest event of {name} is from {clock(records.as_of)}, {duration(silence.total_seconds())} "
                    "earlier. What was open then counts as still there; ",
                    Param("at"),
                    " asks about another instant.",
                )
            )


def note_instant(request: Request, pools: Iterable[tuple[str, str]], effect: str = "counts may be too low") -> None:
    """For an answer about these systems' pools at an instant. With none, it is about all that were selected."""
    pools = set(pools)
    note_horizon(request, (system for system, _ in pools))
    pools = pools or {(system, request.filters.pool) for system in request.records}
    if partial := sorted({system for system, pool in pools if not request.records[system].covers_horizon(pool)}):
        request.notes.append(Caveat(f"The records of {listing(partial)} may lack jobs at this instant, so {effect}."))


def note_period(request: Request, pools: Iterable[tuple[str, str]], effect: str) -> None:
    """For an answer about these systems' pools over the period: where that was cut short, and how much is uncovered."""
    pools, until = set(pools), request.filters.until
    for system, (start, end) in periods(request).items():
        records = request.records[system]
        if not (names := {pool for other, pool in pools if other == system}):
            continue
        if end < records.horizon and not until:
            text = f", the period of the silent system {system} ends at its newest event, {clock(end)}."
            request.notes.append(Message("With no ", Param("until"), text))
        elif records.ended and end != until:
            request.notes.append(f"The period stops where the records of {system} end, at {clock(end)}.")
        if gaps := merged(gap for pool in names for gap in records.gaps(pool, start, end)):
            request.notes.append(_gaps_note(records, gaps, seconds_in([(start, end)]), effect))


def _gaps_note(records: Records, gaps: list[Period], period_s: float, effect: str) -> Message:
    system = records.system
    start, end = max(gaps, key=lambda gap: gap[1] - gap[0])
    where = f"{f'in {len(gaps):,} parts, the longest ' if gaps[1:] else ''}from {clock(start)} to {clock(end)}"
    text = f"The records of {system} may lack jobs for {duration(seconds_in(gaps))} of {duration(period_s)}, {where}."
    kind = Caveat if seconds_in(gaps) >= _NOTABLE_GAP * period_s else Message
    return kind(f"{text} {effect}", *(_STATE_COVERAGE if gaps[-1][1] > records.pruned else ()))
