"""When one job will start, and how far to trust that."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo

import numpy as np

from lifecycle._ask import left_out
from lifecycle._ask.coverage import Moment, Records, microseconds, systems
from lifecycle._ask.history import WAITING, history_of, limit_of, note_gap, note_reuse
from lifecycle._ask.lookup import find_entity, find_pool, listed, quoted
from lifecycle._base.errors import UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.message import Caveat, Message, Param, Question
from lifecycle._base.text import clock, count, current_zone, duration
from lifecycle._store import Database, Store
from lifecycle.fold import Attempt

from .forecast import Forecast, Forecaster
from .neighbours import LEAST_EXAMPLES
from .past import CLASS_KEYS, DAYS, SECOND_US, NewJob, limit_s, load_past

_USED_KEYS = ("user", "time_limit_s", *CLASS_KEYS)
# A warning says so where fewer than this share of the recent forecasts held.
_POOR = 0.8


@dataclass(kw_only=True)
class Eta:
    """Its fields, but for `zone`, are those of its JSON object."""

    system: str
    pool: str
    id: str | None = None
    """None for a job that is not yet submitted."""
    attempt: int | None = None
    slots: int
    at: datetime
    """What `p50` and `p90` count from: the instant asked about, or the end of the records."""
    waited: float | None = None
    p50: float | None = None
    """Seconds until it starts. None where there is no figure, and `basis` then says why."""
    p90: float | None = None
    ahead: int | None = None
    """The jobs that were queued before it, and still are."""
    basis: str = ""
    refused: str | None = None
    """Why there is no figure, as a word for programs."""
    checked: int = 0
    """The pool's recent jobs on which the forecast was tried."""
    covered: float | None = None
    """The share of those that started within their `p90`."""
    caveats: list[str] = field(default_factory=list)
    zone: tzinfo = field(default_factory=current_zone)
    """In which people are shown its times."""


def eta_of_job(store: Store, id: str, system: str | None, moment: Moment) -> Eta:
    """Of the job's last attempt. Raises NotFound or Ambiguous."""
    history = history_of(store, find_entity(store, id, system, "job", moment=moment), moment)
    job = history.attempt(None)
    answer = eta_of_attempt(store, job, moment)
    answer.caveats += history.caveats([job], moment) + note_reuse(store, history.entity, moment)
    if answer.p50 is not None:
        answer.caveats += note_gap(store, history, job, systems(store, moment)[job.system], moment)
    return answer


def eta_of_attempt(store: Database, job: Attempt, moment: Moment) -> Eta:
    """`job` is as it was at the moment."""
    records = systems(store, moment)[job.system]
    # Which of several pools it will start in is not known yet.
    pools = sorted(job.attrs["waits_in"].split(",")) if job.attrs.get("waits_in") else [job.pool]
    answer = Eta(
        system=job.system, pool=job.pool, id=job.id, attempt=job.attempt, slots=job.slots, at=_at(records, moment)
    )
    if reason := _not_queued(job, records):
        answer.refused, answer.basis = reason
        return answer
    answer.pool, known_until = pools[0], limit_of(job, records).time
    _forecast(answer, store, moment, known_until, None)
    # A watcher's last poll lies a little before now.
    late_s = max((answer.at - known_until).total_seconds(), 0)
    if answer.p50 is not None and answer.p90 is not None:
        answer.p50, answer.p90 = max(answer.p50 - late_s, 0.0), max(answer.p90 - late_s, 0.0)
        if len(pools) > 1:
            answer.caveats.append(Caveat(f"It also waits for {listed(pools[1:])}, where it may start sooner."))
        if job.deadline and (left_s := (job.deadline - answer.at).total_seconds()) < answer.p90:
            answer.caveats.append(Caveat(f"Its deadline comes in {duration(max(left_s, 0))}, so it may never start."))
    return answer


def eta_of_new_job(store: Store, filters: Filters, slots: int, moment: Moment) -> Eta:
    """Of a job with the filters' pool, name and attrs, if it were queued now. Raises NotFound or Ambiguous."""
    if (limit := filters.attrs.get("time_limit_s")) and not limit_s(limit):
        raise UsageError(Param("attr"), f": time_limit_s is a number of seconds above 0, and not {quoted(limit)}")
    system = find_pool(store, filters.pool, filters.system, moment=moment)
    records = systems(store, moment).get(system)
    answer = Eta(system=system, pool=filters.pool, slots=slots, at=_at(records, moment))
    if records is None:
        answer.refused, answer.basis = "too_little_history", f"{system} had no event yet."
        return answer
    _forecast(answer, store, moment, records.horizon, NewJob(slots, filters.name, filters.attrs))
    if unused := [key for key in filters.attrs if key not in _USED_KEYS]:
        answer.caveats.append(Caveat(f"A forecast does not use {listed(unused)}. It uses {listed(_USED_KEYS)}."))
    return answer


def _at(records: Records | None, moment: Moment) -> datetime:
    return records.horizon if records and records.ended else moment.now


def _not_queued(job: Attempt, records: Records) -> tuple[str, str] | None:
    """The word and the sentence that say why a job needs no forecast."""
    if job.end_time or job.state not in WAITING:
        if starts := [stage.start_time for stage in job.stages if stage.stage not in (*WAITING, "killing")]:
            return "started", f"It has already started, at {clock(starts[0])}, and is {job.state}."
        return "left", f"It is {job.state}, and waits no longer."
    if job.deadline and limit_of(job, records).by == "deadline":
        return "expired", f"Its deadline passed at {clock(job.deadline)}."
    if job.state == "blocked":
        why = Question("why", job.id, {"system": job.system})
        return "blocked", Message("It is blocked, and not in the queue yet. For what holds it, see ", why, ".")
    return None


def _forecast(answer: Eta, store: Database, moment: Moment, instant: datetime, new: NewJob | None) -> None:
    filters, at_us = Filters(answer.system, answer.pool), microseconds(instant)
    past = load_past(store, moment, filters, instant, instant, new)
    since_us = past.window_start_us(at_us)
    waits = past.between(since_us, at_us).waits
    job = int(np.flatnonzero((waits.id == (answer.id or "")) & (waits.attempt == (answer.attempt or 1)))[-1])
    waited_us = at_us - int(waits.start_us[job])
    forecaster = Forecaster(past, since_us, at_us, waited_us)
    found = forecaster.forecast(job)
    answer.waited, answer.refused = waited_us / SECOND_US, found.refused
    if found.refused != "not_covered":
        answer.ahead = int(np.count_nonzero(waits.end_us[:job] > at_us))
    answer.basis = _basis(answer, found)
    answer.caveats += _about_the_records(systems(store, moment)[answer.system])
    answer.caveats += left_out.at_limit(store, moment, replace(filters, since=instant))
    if found.quantiles:
        answer.p50, answer.p90 = found.quantiles.p50_s, found.quantiles.p90_s
        answer.checked, held = forecaster.check(job)
        answer.covered = round(held / answer.checked, 4) if answer.checked else None
        answer.caveats += _doubts(answer, found)


def _basis(answer: Eta, found: Forecast) -> str:
    if found.quantiles:
        as_long = f" after they too had waited {duration(answer.waited)}" if answer.waited else ""
        return (
            f"It rests on the {found.quantiles.neighbours:,} most alike of {found.quantiles.examples:,} recent waits "
            f"in the pool, by the job and the queue that it met{'' if found.beyond_waits else as_long}."
        )
    needs = f"It needs {count(answer.slots, 'slot')}"
    reasons = {
        "not_covered": Message(
            "The records may not have all of the pool's jobs at that time, so its queue is unknown. If a file has them "
            "all, say so with ",
            Question("import", params={"covers": "FROM..TO"}),
            ".",
        ),
        "too_little_history": f"There is too little history: fewer than {LEAST_EXAMPLES} jobs before it have been "
        f"queued and have started in the pool, in the covered time of the last {DAYS} days.",
        "too_large": f"{needs}, and is larger than the pool, which has {found.size:,}.",
        "unknown_size": f"{needs}, and may be larger than the pool, whose size is unknown. The most seen lately is "
        f"{found.size:,}.",
        "passed_over": "Hardly any job here has waited as long, and the queue does not explain it: the pool has room, "
        "or later jobs have started. A limit, a hold or a reservation may keep it.",
    }
    return reasons[found.refused or "too_little_history"]


def _about_the_records(records: Records) -> list[Caveat]:
    if records.ended:
        return [Caveat(f"The records of {records.system} end at {clock(records.horizon)}, so this is as of then.")]
    if records.period_end < records.horizon:
        silent = f"The newest event of {records.system} is from {clock(records.as_of)}."
        return [Caveat(f"{silent} The time after it counts as if nothing had changed.")]
    return []


def _doubts(answer: Eta, found: Forecast) -> list[Caveat]:
    assert found.quantiles
    doubts = {
        "Hardly any job here has waited as long, so this is worked out from shorter waits.": found.beyond_waits,
        "No similar job met a queue as long, so this is worked out from the work ahead.": found.quantiles.beyond_queues,
        "No similar job was even half as large, so it may wait far longer.": found.quantiles.beyond_sizes,
        "Many similar jobs still wait, or left unserved, so it may wait far longer.": found.quantiles.open_ended,
        "Lately such forecasts have been too hopeful here.": answer.checked >= LEAST_EXAMPLES
        and (answer.covered or 0) < _POOR,
    }
    return [Caveat(text) for text, applies in doubts.items() if applies]
