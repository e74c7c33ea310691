"""How often `regressions` is right on simulated fleets: `python -m tests.regressions.rates`.

Each fleet is simulated twice, with one job slowed and with none. It prints the table of docs/regressions.md.
"""

import argparse
import sys
import tempfile
from datetime import timedelta
from typing import NamedTuple

from lifecycle._ask.reports import run_report
from lifecycle._base.settings import load_settings
from lifecycle._store import open_store
from tests.regressions.fleets import fleet
from tests.support import at

NOW = at(100 * 86400)
_AT_ONCE = 5


class Verdict(NamedTuple):
    character: dict
    found: bool
    dated: bool
    """To within a day of the first slower run."""
    in_interval: bool
    other_finding: bool
    false_alarm: bool
    """Any finding on the same fleet with no slowdown."""


KINDS = {
    "All": lambda c: True,
    "8 or more runs a day": lambda c: c["runs_a_day"] >= 8,
    "8 or more runs a day, scatter up to 20%": lambda c: c["runs_a_day"] >= 8 and c["noise"] <= 0.2,
    "4 runs a day": lambda c: c["runs_a_day"] == 4,
    "Scatter of 30%": lambda c: c["noise"] == 0.3,
    "2 weeks": lambda c: c["days"] == 14,
    "4 to 8 weeks": lambda c: c["days"] >= 28,
}


def judge(store, seeds, slowdown=0.3, **fixed):
    """Each fleet is a system of its own, so one report answers for all."""
    pairs = [(fleet(seed, slowdown, **fixed), fleet(seed, **fixed)) for seed in seeds]
    for pair in pairs:
        for one in pair:
            one.write(store)
    rows = run_report(store, "regressions", now=NOW).rows
    for slowed, steady in pairs:
        findings, since = [row for row in rows if row["system"] == slowed.system], at(slowed.since_s)
        right = [row for row in findings if (row["name"], row["stage"]) == (slowed.slowed, "running")]
        yield Verdict(
            slowed.character,
            found=bool(right),
            dated=any(abs(row["since"] - since) <= timedelta(days=1) for row in right),
            in_interval=any(row["since_low"] <= since <= row["since_high"] + timedelta(seconds=1) for row in right),
            other_finding=len(findings) > bool(right),
            false_alarm=any(row["system"] == steady.system for row in rows),
        )


def table(verdicts):
    yield "| Fleets | Number | Found | And dated | Date in its interval | A second finding | False alarm |"
    yield "|---|--:|--:|--:|--:|--:|--:|"
    for title, is_of_kind in KINDS.items():
        if chosen := [one for one in verdicts if is_of_kind(one.character)]:
            shares = (sum(getattr(one, name) for one in chosen) / len(chosen) for name in Verdict._fields[1:])
            yield f"| {title} | {len(chosen)} | {' | '.join(f'{share:.1%}' for share in shares)} |"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.regressions.rates", description=__doc__)
    parser.add_argument("--fleets", type=int, default=400)
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--slowdown", type=float, default=0.3)
    parser.add_argument("--unlike", action="store_true", help="give each job a scatter, rhythm and luck of its own")
    given = parser.parse_args()
    seeds, verdicts = range(given.first_seed, given.first_seed + given.fleets), []
    with tempfile.TemporaryDirectory() as home, open_store(load_settings(home=home, clickhouse="", kafka="")) as store:
        for start in range(0, len(seeds), _AT_ONCE):
            store.raw("TRUNCATE TABLE _attempts_by_day")
            verdicts += judge(store, seeds[start : start + _AT_ONCE], given.slowdown, unlike=given.unlike)
            print(list(table(verdicts))[2], file=sys.stderr)
    print("\n".join(table(verdicts)))


if __name__ == "__main__":
    main()
