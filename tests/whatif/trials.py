"""Record a simulated scheduler, ask `what-if`, then really run it with each change."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lifecycle._ask.whatif import what_if
from lifecycle._base.filters import Filters
from lifecycle._wire.lines import fact_of
from lifecycle.events import parse_event

from . import workloads
from .clouds import Cloud, Scaling
from .clusters import Cluster, Rules
from .workloads import HOUR_S

SIZES = (0.8, 0.9, 1.1, 1.25, 1.5)

# The replay's rules and constants were chosen on these.
TUNING = {
    "first come, first served": Rules(strict=True),
    "backfill on a tick": Rules(tick_s=60),
    "priorities": Rules("priority", tick_s=30),
    "widest first": Rules("widest"),
    "fair share": Rules("fair_share", tick_s=60),
    "per-user slots": Rules(user_slots=32, tick_s=30),
    "whatever fits, slow clean-up": Rules(reservations=0, cleanup_s=45),
    "no starts in maintenance": Rules(tick_s=120, maintenance_s=10 * HOUR_S),
    "scan and linger": Scaling(),
    "warm floor, polling": Scaling(warm=10, poll_s=20, boot_s=300, linger_s=600),
    "one job a worker": Scaling(jobs_each=1, boot_s=90, scan_s=30, linger_s=120),
    "cautious scaling": Scaling(ratio=0.3, stops_at_scan=True, by_priority=True),
    "large workers": Scaling(slots_each=4, scan_s=120, scan_spread=0.3, names_hosts=False),
    "conservative backfill": Rules(reservations=20, tick_s=120),
    "multifactor priority": Rules("multifactor", reservations=5, tick_s=60),
    "shortest first": Rules("shortest", reservations=0, tick_s=15),
    "expansion factor": Rules("expansion"),
    "lottery": Rules("lottery", reservations=0, tick_s=60),
    "per-user jobs, fair share": Rules("fair_share", user_jobs=12, tick_s=60),
    "few starts a pass": Rules("priority", starts_a_pass=5, tick_s=30),
    "wide jobs at night": Rules(wide_at_night=True, tick_s=120),
    "steps of five": Scaling(most_a_scan=5, scan_s=45, linger_s=900, stops_at_scan=True),
    "target utilisation": Scaling(utilisation=0.7, scan_s=30, linger_s=240, boot_s=240),
    "forgets what is booting": Scaling(counts_booting=False, ratio=0.5, poll_s=10, linger_s=120),
    "spares, failing boots": Scaling(spare=4, failing=0.15, boot_spread=0.6, jobs_each=5),
    "slow uneven scan": Scaling(scan_s=300, scan_spread=0.5, stop_s=240, slots_each=2, poll_s=30),
}
# A first run of these led to the order by least work, and to believing a limit that was often reached. Their present
# workloads were first run after that.
HELD_OUT = {
    "fewest running first": Rules("fewest_running", tick_s=30),
    "priorities that age": Rules("aged_priority", reservations=3, tick_s=60),
    "strict priorities": Rules("priority", strict=True, tick_s=30),
    "least work first": Rules("least_work", tick_s=60),
    "fair share, per-user slots": Rules("fair_share", user_slots=40, reservations=5, tick_s=120),
    "slots kept for small jobs": Rules(kept_for_small=8, tick_s=60),
    "warm floor, steps of ten": Scaling(warm=6, most_a_scan=10, poll_s=15, boot_s=150, linger_s=420),
    "spares, one job a worker": Scaling(spare=3, jobs_each=1, boot_s=240, scan_s=20, failing=0.05),
    "utilisation, large workers": Scaling(utilisation=0.8, slots_each=2, scan_s=90, stop_s=120, by_priority=True),
}


@dataclass(frozen=True)
class Trial:
    scheduler: str
    rules: Rules | Scaling
    workload: str
    jobs: Callable
    size: int

    def run(self, max_slots=None, boot_time_s=None, **scaling):
        if isinstance(self.rules, Rules):
            return Cluster(self.jobs(), self.rules, max_slots or self.size).run()
        scaling |= {} if boot_time_s is None else {"boot_s": boot_time_s}
        return Cloud(self.jobs(), replace(self.rules, **scaling), max_slots or self.size).run()

    def changes(self):
        """Each as keywords, of `run` and of `what_if` alike."""
        changes = [{"max_slots": round(self.size * factor)} for factor in SIZES]
        if isinstance(self.rules, Scaling):
            changes += [{"boot_time_s": self.rules.boot_s * factor} for factor in (1 / 3, 2)]
            changes += [{"warm": 20}, {"warm": 45}, {"spare": 10}]
        return changes


def trials(held_out, data=None):
    """Those on the KTH log need its folder, `data`. No seed is in both sets, and they cut the log differently."""
    for number, (scheduler, rules) in enumerate((HELD_OUT if held_out else TUNING).items()):
        trial, seed = partial(Trial, scheduler, rules), number + 300 * held_out
        if isinstance(rules, Scaling):
            yield trial("CI bursts", partial(workloads.pushes, seed), 60)
            yield trial("CI with needs", partial(workloads.pushes, seed + 50, builds_first=True), 100)
            continue
        if not rules.wide_at_night:
            yield trial("CI bursts", partial(workloads.pushes, seed, builds_first=number % 2), 45)
        yield trial("batch", partial(workloads.batch, seed), 64)
        for part in ((0.7, 3.7), (1.7, 4.7), (2.7, 5.7))[number % 3] if held_out else (number % 7, (number + 2) % 7):
            if data:
                yield trial(f"KTH part {part}", partial(workloads.kth, data, part), 100)


def figures(simulation, until):
    waits = list(simulation.waits.values())
    return {"mean": np.mean(waits), "p90": np.quantile(waits, 0.9), "slot_hours": simulation.slot_hours(until)}


class Case(NamedTuple):
    trial: Trial
    change: dict
    recorded: dict
    forecast: dict
    truth: dict

    def error(self, figure="mean"):
        return abs(self.forecast[figure] - self.truth[figure]) / max(self.truth[figure], 1)

    def holds(self, figure="mean"):
        # The answer is rounded to milliseconds.
        return self.forecast[f"{figure}_low"] - 1e-3 <= self.truth[figure] <= self.forecast[f"{figure}_high"] + 1e-3

    def width(self):
        return (self.forecast["mean_high"] - self.forecast["mean_low"]) / self.recorded["mean"]


def cases(store, trial, system, changes=None):
    """The record goes into the store as `system`."""
    simulation, changes = trial.run(), changes or trial.changes()
    store.ingest(fact_of(line) or parse_event(line) for line in simulation.lines(system))
    for keyword in dict.fromkeys(keyword for change in changes for keyword in change):
        values = [change[keyword] for change in changes if keyword in change]
        recorded, _, *rows = what_if(store, Filters(system, "main"), **{keyword: values}).table.rows
        for value, row in zip(values, rows, strict=True):
            truth = figures(trial.run(**{keyword: value}), simulation.env.now)
            yield Case(trial, {keyword: value}, recorded, row, truth)
