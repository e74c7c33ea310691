"""What a reader must know about a forecast: what was learned, how well it fits, and what it cannot say."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from lifecycle._base.message import Caveat, Message, Question
from lifecycle._base.text import count, duration

from .forecast import Forecaster
from .model import typical_boot_s
from .policy import Curfew, Policy
from .record import Record
from .scenario import Scenario
from .sizes import ample_size
from .steps import Steps
from .supply import Scaler

_FILLS = {
    "none": "and none passes one that does not fit",
    "any": "and any that fits may pass",
    "backfill": "with backfill",
    "backfill_exact": "with backfill",
}
_BAD_MISFIT, _BAD_RATIO = 0.5, 1.5
# A difference in the mean wait that changes no decision.
_TRIFLE_S = 1
_MUCH = 0.2
_LEAST_BOOTS, _SLOWER_BOOTS = 40, 2
# Errors have been measured from this share of the recorded size to that.
_MEASURED_SIZES = (0.8, 1.5)


def fits_badly(forecaster: Forecaster) -> bool:
    low, high = sorted((forecaster.recorded.mean, forecaster.replayed.mean))
    return high > _TRIFLE_S and (forecaster.misfit > _BAD_MISFIT or high > _BAD_RATIO * low)


def boots_slow_with_size(record: Record) -> bool:
    """Whether workers took far longer to boot when there were many."""
    workers = record.workers
    booted = workers.requested & (workers.ready < np.inf)
    if not record.is_autoscaled or booted.sum() < _LEAST_BOOTS:
        return False
    boots_s = (workers.ready - workers.came)[booted][np.argsort(record.live.at(workers.came[booted]), kind="stable")]
    among_few, *_, among_many = (np.median(part) for part in np.array_split(boots_s, 4))
    return bool(among_many > _SLOWER_BOOTS * among_few + _TRIFLE_S)


def of_model(forecaster: Forecaster, why: Question) -> Iterator[Message]:
    """`why` explains the pool's recorded waits."""
    record, model = forecaster.record, forecaster.models[0]
    yield Message(f"Learned from the record: {_policy_in_words(record, model.policy)}.")
    if model.scaler:
        yield Message(f"Its workers {_scaler_in_words(model.scaler)}.")
    recorded, replayed = forecaster.recorded.mean, forecaster.replayed.mean
    if fits_badly(forecaster):
        rest = " More slots may not cure the part that it does not explain." if replayed < recorded else ""
        yield Caveat(
            f"The replay fits badly: with nothing changed its mean wait is {duration(replayed)}, where the record has "
            f"{duration(recorded)}, and job by job they are {forecaster.misfit:.0%} apart. The scheduler follows rules "
            f"that it has not learned, so trust the range more than the figure.{rest}"
        )
    if recorded <= _TRIFLE_S:
        return
    if (idle := _share_beside_idle(record)) >= _MUCH:
        yield Caveat(f"{idle:.0%} of the waiting was beside idle slots. More slots will not cure that part: ", why, ".")
    floor = forecaster.least_mean(ample_size(forecaster, Scenario()))
    if floor >= _MUCH * recorded:
        yield Caveat(
            f"At any size the mean wait would be about {duration(floor)} or more, because {what_remains(forecaster)}. "
            "More slots will not cure that part."
        )
    if model.policy.unusable or (model.policy.limit and model.policy.limit.owner == "pool"):
        yield Caveat(
            f"Jobs never held more than {record.held.quantile(record.covered, 1):,.0f} slots, though others waited. "
            "If that is a limit, and not broken or reserved slots, more slots will change nothing."
        )


def what_remains(forecaster: Forecaster) -> str:
    """Why jobs would wait in a pool that is never full."""
    model, recorded = forecaster.models[0], forecaster.recorded.mean
    causes = [
        model.policy.limit and _limit_in_words(model.policy),
        model.policy.curfew and _curfew_in_words(model.policy.curfew),
        model.policy.pauses and _pauses_in_words(model.policy),
        model.scaler and "jobs wait for workers to be requested and to boot",
        model.policy.delay_s >= 0.05 * recorded and f"a start takes {duration(model.policy.delay_s)} even with room",
        forecaster.replayed.mean < (1 - _MUCH) * recorded and "part of the recorded wait is not for want of slots",
    ]
    return ", and ".join(cause for cause in causes if cause) or "jobs waited even while there was room"


def of_record(record: Record) -> Iterator[Message]:
    jobs = record.jobs
    if unstarted := int((jobs.counted & ~jobs.started).sum()):
        kind = (
            Caveat if jobs.wait[jobs.counted & ~jobs.started].sum() > _MUCH * jobs.wait[jobs.counted].sum() else Message
        )
        yield kind(
            f"{count(unstarted, 'job')} never started, or had not yet. Their waits count as far as they went, and a "
            "replay makes them no longer. Where it starts one, it guesses its run time."
        )
    sizes = record.size.spells(record.covered)[0]
    if np.ptp(sizes):
        yield Message(
            f"The pool's size varied from {sizes.min():,.0f} to {sizes.max():,.0f}. `replayed` follows that, "
            "and a new size holds throughout."
        )
    if boots_slow_with_size(record):
        yield Caveat(
            "Workers booted far more slowly when there were many of them. The replay keeps the recorded boot times, so "
            "a larger pool may do worse than its range, and a smaller one better."
        )
    if record.scales_unseen:
        yield Caveat(
            "Workers come and go, but none is reported as requested. So the pool is replayed as if always at its full "
            "size, and slot_hours is of that size."
        )


def of_scenarios(record: Record, scenarios: list[Scenario]) -> Iterator[Message]:
    """For those that have a figure."""
    least, most = (share * record.last_size for share in _MEASURED_SIZES)
    if any(one.max_slots and not math.floor(least) <= one.max_slots <= math.ceil(most) for one in scenarios):
        yield Message("The ranges have been checked only for sizes from 20% below the recorded one to 50% above.")
    if any(one.load not in (None, 1) for one in scenarios):
        yield Message("More load adds copies of recorded jobs at other times, and less load leaves some out.")
    yield Message("Demand is taken as recorded: people may submit more when waits are short, and less when long.")


def _policy_in_words(record: Record, policy: Policy) -> str:
    ageing = " and age" if policy.ageing_s < math.inf else ""
    order = f"fair share of {policy.fair_share.owner}s" if policy.fair_share else policy.order
    parts = [
        f"jobs are served by {order}{ageing}" + (f", {_FILLS[policy.fill]}" if np.ptp(record.jobs.slots) else ""),
        policy.limit and _limit_in_words(policy),
        policy.curfew and _curfew_in_words(policy.curfew),
        policy.pauses and _pauses_in_words(policy),
        policy.unusable and f"{count(int(policy.unusable), 'slot')} never take a job",
        policy.delay_s >= 0.1 and f"a start takes {duration(policy.delay_s)}",
    ]
    return "; ".join(part for part in parts if part)


def _limit_in_words(policy: Policy) -> str:
    assert policy.limit
    owner, unit, most, only = policy.limit
    if only:
        return f"{count(len(only), owner)} may run only so many {unit} at once"
    return f"{'the' if owner == 'pool' else 'each'} {owner} may run {count(int(most), unit[:-1])} at once"


def _curfew_in_words(curfew: Curfew) -> str:
    least = count(int(curfew.least), "slot") if curfew.measure == "slots" else duration(curfew.least)
    return f"jobs that ask for {least} or more do not start for {duration(curfew.length_s)} of each day"


def _pauses_in_words(policy: Policy) -> str:
    paused_s = sum(end - start for start, end in policy.pauses)
    return f"for {duration(paused_s)} in all nothing started though there was room"


def _scaler_in_words(scaler: Scaler) -> str:
    parts = [
        f"boot in {duration(typical_boot_s(scaler))}",
        scaler.scan_s and f"are requested every {duration(scaler.scan_s)}",
        abs(scaler.ratio - 1) > 0.1 and f"at {scaler.ratio:.2g} for each that is lacking",
        scaler.most_at_once < math.inf and f"at most {scaler.most_at_once:.0f} at once",
        scaler.jobs_each < math.inf and f"take {count(int(scaler.jobs_each), 'job')} each",
        f"linger for {duration(scaler.linger_s)}",
        f"stop in {duration(scaler.stop_s)}",
        scaler.warm and f"with {scaler.warm:.0f} kept warm",
        scaler.spare and f"with {scaler.spare:.0f} kept spare",
        scaler.headroom and f"with {scaler.headroom:.0%} more than are in demand",
    ]
    return ", ".join(part for part in parts if part)


def _share_beside_idle(record: Record) -> float:
    """Of the waiting, while any job in the queue would have fitted. Each free slot counts for one queued slot."""
    jobs = record.jobs
    served = record.free.combined(record.queued, lambda free, queued: np.minimum(free / np.maximum(queued, 1), 1))
    waiting = Steps.of(jobs.ready, jobs.start, jobs.counted)
    beside_idle = waiting.combined(served, np.multiply).combined(record.all_fit, np.multiply)
    return beside_idle.total(record.covered) / max(waiting.total(record.covered), 1e-9)
