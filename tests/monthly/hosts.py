"""How well `failures --by host` finds a bad host, on simulated fleets: `python -m tests.monthly.hosts [FLEETS]`.

A fleet runs 30 kinds of job, which fail from 1% to 10% of the time, and three hard kinds, which fail 40% of it. One
host in twenty mostly gets the hard ones. Hosts differ tenfold in how many jobs they get. A failed job is tried again on
its host, and half of those fail again. One host is bad: it fails a further share of the jobs that would have passed.
"""

import sys
import tempfile
from typing import NamedTuple

import numpy as np
from msgspec.json import encode

from lifecycle._ask.reports import run_report
from lifecycle._base.settings import load_settings
from lifecycle._base.vocabulary import FOLD_REVISION
from lifecycle._store import open_store
from tests.support import START

BAD_HOST = "host-1"
# Stored as the fold would, which is far quicker than through events. test_failures.py goes that way too.
_COLUMNS = "system id attempt name host outcome kind day version pool slots state start_time end_time earlier runs_as"


class Fleet(NamedTuple):
    hosts: int
    jobs_a_host: int
    harm: float = 0
    """The further share that fails on the bad host."""
    burst: int = 1
    """So many jobs of one kind reach a host together, and share one fate."""

    def attempts(self, seed):
        """Rows of (id, attempt, name, host, outcome)."""
        rng = np.random.default_rng(seed)
        rates = np.concatenate([[0.4] * 3, 10 ** rng.uniform(-2, -1, 30)])
        weights = 10 ** rng.uniform(0, 1, self.hosts)
        weights[1] = weights.mean()
        host = rng.choice(self.hosts, self.hosts * self.jobs_a_host // self.burst, p=weights / weights.sum())
        gets_hard = (host % 20 == 0) & (rng.random(len(host)) < 0.8)
        name = np.where(gets_hard, rng.integers(3, size=len(host)), rng.integers(len(rates), size=len(host)))
        failed = (rng.random(len(host)) < rates[name]) | (rng.random(len(host)) < self.harm * (host == 1))
        for id, (kind, where, fails) in enumerate(np.repeat([name, host, failed], self.burst, axis=1).T.tolist()):
            for attempt, outcome in enumerate(["failure", ("failure", "success")[id % 2]] if fails else ["success"], 1):
                yield str(id), attempt, f"test-{kind}", f"host-{where}", outcome


FLEETS = [
    Fleet(200, 100),
    Fleet(200, 100, burst=4),
    Fleet(200, 10),
    Fleet(8, 100),
    Fleet(200, 100, 0.1),
    Fleet(200, 100, 0.2),
    Fleet(50, 500, 0.1),
    Fleet(200, 10, 0.9),
    Fleet(8, 100, 0.2),
]


def suspects(store, fleet, seeds):
    """Those of each seed's fleet. Each is a system of its own, and so is judged alone."""
    store.raw("TRUNCATE TABLE _attempts_by_day")
    rest = "job", START.date(), FOLD_REVISION << 32, "linux", 1, "completed", START, START, [], {}
    for seed in seeds:
        rows = (
            (str(seed), id, attempt, name, host, outcome, *rest)
            for id, attempt, name, host, outcome in fleet.attempts(seed)
        )
        store.insert_lines("_attempts_by_day", _COLUMNS.split(), list(map(encode, rows)), "JSONCompactEachRow")
    named = [row for row in run_report(store, "failures", by=["host"]).rows if row["suspect"]]
    return [{row["host"] for row in named if row["system"] == str(seed)} for seed in seeds]


def main(fleets):
    print("| Hosts | Jobs a host | Burst | The bad host fails | Bad host named | Fleets with a false alarm |")
    print("|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as home, open_store(load_settings(home=home, clickhouse="")) as store:
        for fleet in FLEETS:
            found = suspects(store, fleet, range(fleets))
            bad = {BAD_HOST} if fleet.harm else set()
            harm, named = (f"+{fleet.harm:.0%}", f"{sum(bad <= one for one in found)} of {fleets}") if bad else ("", "")
            cells = fleet.hosts, fleet.jobs_a_host, fleet.burst, harm, named, sum(bool(one - bad) for one in found)
            print(f"| {' | '.join(map(str, cells))} of {fleets} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 40)
