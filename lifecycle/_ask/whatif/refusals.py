"""When no figure may be given, and why."""

from __future__ import annotations

from typing import Literal, NamedTuple

from lifecycle._ask.lookup import listed
from lifecycle._base.message import Message, Param, Question
from lifecycle._base.text import count, duration

from .forecast import Forecast, Forecaster
from .record import Record
from .scenario import Scenario

LEAST_JOBS = 30
# Where jobs hold more than this share of their time beyond the stated size, that is not the pool's size.
_MOST_BEYOND_SIZE = 0.1
# A queue that outlasts the period by this share of it is still growing.
_MOST_OVERRUN = 0.25
_STATE_SIZE = ("State it with ", Question("import", "", {"slots": "POOL=N"}), ", or with the pool's note max_slots.")


class Refusal(NamedTuple):
    code: Literal["too_little_history", "unknown_size", "jobs_too_large", "never_clears", "not_autoscaled"]
    reason: str
    """It follows "there is no forecast:"."""
    advice: Message = Message()


def of_record(record: Record, sharing: list[str]) -> Refusal | None:
    """`sharing` is the other pools whose jobs run on this pool's hosts."""
    jobs = record.jobs
    if (known := int((jobs.counted & jobs.started).sum())) < LEAST_JOBS:
        return Refusal(
            "too_little_history",
            f"too little covered history, with {count(known, 'job')} seen to queue and start, "
            f"where {LEAST_JOBS} are needed",
            Message(
                "Ask about a longer period with ",
                Param("since"),
                ". If a file holds all jobs of a longer period, say so: ",
                Question("import", "", {"covers": "FROM..TO"}),
                ".",
            ),
        )
    if not (size := record.size.quantile(record.covered, 1)):
        return Refusal("unknown_size", "its size is unknown", Message(*_STATE_SIZE))
    if sharing:
        return Refusal(
            "unknown_size",
            f"its size is unknown, since it shares hosts with {listed(sharing)}",
            Message(
                "To replay a Slurm cluster as one pool, import it into an empty system with ",
                Question("import", "slurm", {"one_pool": "NAME"}),
                ".",
            ),
        )
    if jobs.largest > size or record.share_held_beyond(record.size) > _MOST_BEYOND_SIZE:
        held = record.held.quantile(record.covered, 1)
        reason = f"its true size is unknown, since jobs held up to {held:,.0f} slots, which is more than was stated"
        return Refusal("unknown_size", reason, Message(*_STATE_SIZE))
    return None


def forecast_or_refusal(forecaster: Forecaster, scenario: Scenario) -> Forecast | Refusal:
    record = forecaster.loaded(scenario.load)
    if refusal := before_replay(forecaster, scenario):
        return refusal
    forecast = forecaster.forecast(scenario)
    if forecast.overrun_s > _MOST_OVERRUN * (record.until - record.since):
        reason = f"the queue would never clear, and would run {duration(forecast.overrun_s)} behind by the period's end"
        return Refusal("never_clears", reason)
    return forecast


def before_replay(forecaster: Forecaster, scenario: Scenario) -> Refusal | None:
    record = forecaster.loaded(scenario.load)
    jobs, size = record.jobs, scenario.max_slots
    if scenario.changes_workers and not record.is_autoscaled:
        return Refusal("not_autoscaled", "the record shows no workers being requested and stopped as demand changes")
    if not jobs.counted.any():
        return Refusal("too_little_history", "at that load none of the selected jobs is left")
    if size is not None:
        scaler = forecaster.models[0].scaler
        usable = size // scaler.slots_each * scaler.slots_each if scaler else size
        if too_large := int((jobs.started & (jobs.slots > usable)).sum()):
            whole = f", and workers come with {scaler.slots_each:.0f} slots each" if scaler and usable < size else ""
            return Refusal(
                "jobs_too_large",
                f"{count(too_large, 'job')} would be larger than the pool, "
                f"with up to {count(jobs.largest, 'slot')}{whole}",
            )
    there = record.size.total(record.covered) / record.covered_s if size is None else size
    if (demand := record.demand.total(record.covered) / record.covered_s) >= there:
        reason = f"the queue would never clear, since the jobs need {demand:,.1f} slots on average, of {there:,.0f}"
        return Refusal("never_clears", reason)
    return None
