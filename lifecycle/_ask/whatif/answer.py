"""The answer: one sentence, a row for each scenario, and notes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from lifecycle._ask import left_out
from lifecycle._ask.coverage import Moment, Records, shared_hosts, systems
from lifecycle._ask.lookup import find_pool, quoted
from lifecycle._base.errors import NotFound, UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.message import Caveat, Message, Param, Question
from lifecycle._base.table import Table
from lifecycle._base.text import clock, count, duration
from lifecycle._store import Store

from . import notes, refusals
from .forecast import Estimate, Figures, Forecast, Forecaster, recorded_figures
from .reading import SQL, read_record
from .record import Record
from .refusals import Refusal, forecast_or_refusal
from .scenario import Scenario, Target
from .sizes import ample_size, sensible_sizes, smallest_size

_MOST_SCENARIOS = 50
_WAITS = ("mean", "mean_low", "mean_high", "p90", "p90_low", "p90_high")
_COLUMNS = ("scenario", "max_slots", *_WAITS, "slot_hours", "cost", "refused")
_TYPES = {"max_slots": "UInt32", "slot_hours": "Float64", "cost": "Float64", "refused": "String"}

Results = list[tuple[Scenario, Forecast | Refusal]]


@dataclass(frozen=True)
class WhatIf:
    sentence: str
    table: Table
    refused: bool
    """No scenario has a figure, and the sentence says why."""
    autoscaled: bool


def what_if(
    store: Store,
    filters: Filters,
    *,
    max_slots: Sequence[int] = (),
    boot_time_s: Sequence[float] = (),
    warm: Sequence[int] = (),
    spare: Sequence[int] = (),
    load: Sequence[float] = (),
    target: Target | None = None,
    price: float | None = None,
    at: datetime | None = None,
    moment: Moment | None = None,
) -> WhatIf:
    """Each combination of the changes is a scenario. With none and no target, it picks some sizes.

    The whole pool is replayed, and the other filters choose whose waits count.
    Raises NotFound, Ambiguous or UsageError.
    """
    moment = moment or Moment.of(at)
    scenarios = _scenarios([max_slots, boot_time_s, warm, spare, load], target)
    records, since, until = _period(store, filters, moment)
    filters = replace(filters, system=records.system)
    record = read_record(store, moment, records, filters, since, until)
    sharing = shared_hosts(store, moment, records.system, since, until).get(filters.pool, [])
    table = Table(list(_COLUMNS), [], dict.fromkeys(_WAITS, "seconds"), tz=filters.tz, types=_TYPES)
    results: Results
    if refusal := refusals.of_record(record, sharing):
        results = [(scenario, refusal) for scenario in scenarios]
        sentence = f"There is no forecast for {filters.pool}: {refusal.reason}."
        table.rows = [_recorded_row(record), _row("replayed", None, refused=refusal.code)]
        table.notes += [refusal.advice]
    else:
        forecaster = Forecaster(record)
        if target:
            results, sentence = _meet(forecaster, filters.pool, scenarios[0], target, table.notes)
        else:
            if scenarios == [Scenario()]:
                scenarios = [Scenario(size) for size in sensible_sizes(forecaster)]
            forecaster.replay(one for one in scenarios if not refusals.before_replay(forecaster, one))
            results = [(scenario, forecast_or_refusal(forecaster, scenario)) for scenario in scenarios]
            sentence = _compare(forecaster, filters.pool, results, table.notes)
        table.rows = [_recorded_row(record), _figures_row("replayed", record.last_size, forecaster.replayed)]
        table.notes += _notes(store, filters, forecaster, results, since, until)
    size = table.rows[0]["max_slots"]
    table.rows += [_scenario_row(scenario, size, result) for scenario, result in results if str(scenario)]
    for row in table.rows:
        row["cost"] = None if price is None or row["slot_hours"] is None else round(row["slot_hours"] * price, 2)
    table.notes += _coverage_notes(record, since, until)
    table.notes += left_out.pruned([records], filters.since) + left_out.notes(store, moment, filters)
    refused = all(isinstance(result, Refusal) for _, result in results)
    return WhatIf(sentence, table, refused, bool(record.covered_s) and record.is_autoscaled)


def _scenarios(changes: list[Sequence[Any]], target: Target | None) -> list[Scenario]:
    combinations = itertools.product(*(values or [None] for values in changes))
    scenarios = [Scenario(*values) for values in itertools.islice(combinations, _MOST_SCENARIOS + 1)]
    if len(scenarios) > _MOST_SCENARIOS:
        raise UsageError(f"each combination of the changes is a scenario, and there may be at most {_MOST_SCENARIOS}")
    if target and scenarios[0].max_slots:
        raise UsageError(Param("target"), " finds the size, so leave out ", Param("max_slots"))
    if target and len(scenarios) > 1:
        raise UsageError(Param("target"), " goes with one value of each other change")
    return scenarios


def _period(store: Store, filters: Filters, moment: Moment) -> tuple[Records, datetime, datetime]:
    if not filters.pool:
        raise UsageError("name the pool to replay with ", Param("pool"))
    if filters.since and filters.since >= min(filters.until or moment.now, moment.now):
        raise UsageError(
            "the period is empty: ", Param("since"), " must lie before ", Param("until"), ", and in the past"
        )
    system = find_pool(store, filters.pool, filters.system or None, moment=moment)
    if (records := systems(store, moment).get(system)) is None:
        raise NotFound(f"the system {quoted(system)} has no event up to {clock(moment.now)}")
    since = max(filters.since or records.first_event, records.first_event)
    return records, since, max(min(filters.until or records.period_end, records.horizon), since)


def _compare(forecaster: Forecaster, pool: str, results: Results, told: list[str]) -> str:
    """The sentence. Refusals that it does not give are added to `told`."""
    figures = [(scenario, result) for scenario, result in results if isinstance(result, Forecast)]
    refused = [
        f"There is no forecast for {pool} with {scenario}: {result.reason}."
        for scenario, result in results
        if isinstance(result, Refusal)
    ]
    told += map(Caveat, refused if figures else refused[1:])
    if not figures:
        return refused[0]
    (first, its), (last, other) = figures[0], figures[-1]
    further = f", and with {last} {_about(other.mean)}" if len(figures) > 1 else ""
    return (
        f"With {first} the mean wait in {pool} would be {_about(its.mean)}{further}, "
        f"against {duration(forecaster.recorded.mean)} as recorded{_doubt(forecaster)}."
    )


def _meet(
    forecaster: Forecaster, pool: str, scenario: Scenario, target: Target, told: list[str]
) -> tuple[Results, str]:
    size = smallest_size(forecaster, scenario, target)
    changed = f" with {scenario}" if str(scenario) else ""
    best = scenario._replace(max_slots=size or ample_size(forecaster, scenario))
    result = forecast_or_refusal(forecaster, best)
    if isinstance(result, Refusal):
        return [(scenario, result)], f"There is no forecast for {pool}{changed}: {result.reason}."
    wait = _about(getattr(result, target.figure))
    if not size:
        return [(best, result)], (
            f"No size of {pool} meets {target}{changed}: even if never full it would have {wait}, "
            f"because {notes.what_remains(forecaster)}{_doubt(forecaster)}."
        )
    if (safe := smallest_size(forecaster, scenario, target, "high")) is None:
        told.append(Caveat("At no size does the whole range meet the target."))
    elif safe > size:
        told.append(Message(f"For the whole range to meet the target, it takes {count(safe, 'slot')}."))
    return [(best, result)], (
        f"The smallest size of {pool} that meets {target}{changed} is {count(size, 'slot')}, which would give {wait}, "
        f"against {duration(getattr(forecaster.recorded, target.figure))} as recorded with "
        f"{forecaster.record.last_size:,}{_doubt(forecaster)}."
    )


def _about(wait: Estimate) -> str:
    low, high = duration(wait.low), duration(wait.high)
    return f"about {duration(wait.value)}" + (f" ({low} to {high})" if low != high else "")


def _doubt(forecaster: Forecaster) -> str:
    if notes.fits_badly(forecaster):
        return ", but the replay fits this pool badly"
    if notes.boots_slow_with_size(forecaster.record):
        return ", but the replay leaves out that more workers boot more slowly"
    return ""


def _notes(
    store: Store, filters: Filters, forecaster: Forecaster, results: Results, since: datetime, until: datetime
) -> list[str]:
    asked = {"pool": filters.pool, "system": filters.system}
    why = Question("why", "", {**asked, "since": filters.since, "until": filters.until})
    found: list[str] = [*notes.of_model(forecaster, why), *notes.of_record(forecaster.record)]
    if filters.narrows_pools:
        found.append("The whole pool is replayed. The waits are of the selected jobs, and slot_hours is of all.")
    if changes := store.query(SQL["changes"], {**asked, "since": since, "until": until}).rows:
        last = changes[-1]
        found.append(
            Caveat(
                f"The pool was changed at {clock(last['time'])} ({last['reason']}), and the replay learns one "
                "behaviour for the whole period. For the pool as it is now, add ",
                Param("since", last["time"]),
                ".",
            )
        )
    answered = [scenario for scenario, result in results if isinstance(result, Forecast)]
    return found + list(notes.of_scenarios(forecaster.record, answered) if answered else ())


def _coverage_notes(record: Record, since: datetime, until: datetime) -> list[str]:
    found: list[str] = []
    if record.covered_s:
        first, last = (clock(since + timedelta(seconds=seconds)) for seconds in (record.since, record.until))
        found.append(f"This is about {count(int(record.jobs.counted.sum()), 'job')} queued from {first} to {last}.")
    period_s = (until - since).total_seconds()
    if (missing_s := period_s - record.covered_s) >= 1:
        kind = Caveat if missing_s >= 0.05 * period_s else Message
        found.append(
            kind(
                f"Left out: {duration(missing_s)} of {duration(period_s)}, for which the records may lack jobs or the "
                "pool's size."
            )
        )
    return found


def _row(scenario: str, max_slots: int | None, **values: Any) -> dict[str, Any]:
    rounded = {name: round(value, 3) if isinstance(value, float) else value for name, value in values.items()}
    return dict.fromkeys(_COLUMNS) | {"scenario": scenario, "max_slots": max_slots} | rounded


def _figures_row(scenario: str, max_slots: int | None, figures: Figures) -> dict[str, Any]:
    return _row(scenario, max_slots, **figures._asdict())


def _recorded_row(record: Record) -> dict[str, Any]:
    if not record.jobs.counted.any() or not record.covered_s:
        return _row("recorded", None)
    if not record.size.quantile(record.covered, 1):
        return _figures_row("recorded", None, recorded_figures(record)) | {"slot_hours": None}
    return _figures_row("recorded", record.last_size, recorded_figures(record))


def _scenario_row(scenario: Scenario, recorded_size: int | None, result: Forecast | Refusal) -> dict[str, Any]:
    size = scenario.max_slots or recorded_size
    if isinstance(result, Refusal):
        return _row(str(scenario), size, refused=result.code)
    waits = dict(zip(_WAITS, (*result.mean, *result.p90), strict=True))
    return _row(str(scenario), size, **waits, slot_hours=result.slot_hours)
