"""The reports that people run each month, beside `latency` over the same month. Whole processes are timed."""

from datetime import timedelta
from functools import partial

from benchmarks import fleet
from benchmarks.measuring import LIFECYCLE, at_most, in_turns, run

_MONTH = timedelta(days=30)
# Each command, and how many times as long as `latency` it may take.
_LIMITS = {
    "report usage": 3,
    "report usage --by name --merge-pools": 3,
    "report usage --every 1d": 3,
    "report groups": 3,
    "report failures": 3,
    "report failures --by host": 3,
    "report slo": 3,
    "report regressions": 10,
    "summary": 10,
}


def measure(lab):
    settings, length = lab.settings(lab.large), _MONTH * lab.scale
    month = ["--since", (fleet.END - length).isoformat(), "--until", fleet.END.isoformat()]
    commands = [[*LIFECYCLE, *words.split(), *month] for words in ("report latency", *_LIMITS)]
    latency, *costs = in_turns(3, *(partial(run, command, **settings) for command in commands))
    for (words, limit), cost in zip(_LIMITS.items(), costs, strict=True):
        what = f"`{words}` over {length.total_seconds():,.0f} of {lab.large:,} jobs, against `report latency`"
        yield at_most(what, cost.seconds, latency.seconds, limit, "{:.1f} s")
