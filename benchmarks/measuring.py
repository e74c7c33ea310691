"""What the benchmarks share: a result, and the cost of a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

LIFECYCLE = [sys.executable, "-m", "lifecycle"]


class Result(NamedTuple):
    what: str
    measured: str
    baseline: str = ""
    ratio: str = ""
    target: str = ""
    holds: bool | None = None
    tolerated: str = ""
    """The bound of a known miss, if the ratio is within it."""

    @property
    def fails(self):
        return self.holds is False and not self.tolerated

    @property
    def verdict(self):
        if self.holds is False:
            return f"no; known, and kept {self.tolerated}" if self.tolerated else "**no**"
        return "yes" if self.holds else ""


def shown(what, value, baseline, form):
    return Result(what, form.format(value), form.format(baseline), f"{value / baseline:.2f}")


def at_most(what, value, baseline, limit, form, known_miss=None):
    """`known_miss` is for a target that we do not reach: the ratio past which it counts as having got worse."""
    return _judged(shown(what, value, baseline, form), lambda bound: value / baseline <= bound, "≤", limit, known_miss)


def at_least(what, value, baseline, limit, form, known_miss=None):
    return _judged(shown(what, value, baseline, form), lambda bound: value / baseline >= bound, "≥", limit, known_miss)


def _judged(result, is_within, sign, limit, known_miss):
    tolerated = f"{sign} {known_miss}" if known_miss and is_within(known_miss) else ""
    return result._replace(target=f"{sign} {limit}", holds=is_within(limit), tolerated=tolerated)


class Cost(NamedTuple):
    seconds: float
    peak_mib: float
    output: str
    cpu_s: float


# A child's peak memory starts at its parent's, so a small process stands between the benchmark and the command.
_WRAPPER = """
import os, sys
status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)[1:]
open(sys.argv[1], "w").write(f"{usage.ru_maxrss} {usage.ru_utime + usage.ru_stime}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


def run(command, status=0, **settings):
    """Run a command to its end. `settings` become LIFECYCLE_* variables."""
    with tempfile.NamedTemporaryFile("r") as usage:
        wrapped = [sys.executable, "-IS", "-c", _WRAPPER, usage.name, *map(str, command)]
        started = time.perf_counter()
        done = subprocess.run(wrapped, env=environment(**settings), capture_output=True, text=True)
        seconds = time.perf_counter() - started
        if done.returncode != status:
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        peak, cpu_s = map(float, usage.read().split())
        return Cost(seconds, peak / (2**20 if sys.platform == "darwin" else 1024), done.stdout, cpu_s)


def environment(**settings):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("LIFECYCLE_", "OTEL_"))}
    # pip has compiled the baselines' modules, as it would a user's copy of ours.
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    return kept | {f"LIFECYCLE_{name.upper()}": str(value) for name, value in settings.items()}


def in_turns(rounds, *works):
    """The median cost of each piece of work. They take turns, so that a noisy minute falls on all alike."""
    costs = [[work() for work in works] for _ in range(rounds)]
    return [sorted(column)[len(column) // 2] for column in zip(*costs, strict=True)]


def say(message):
    print(f"{time.strftime('%H:%M:%S')} {message}", file=sys.stderr, flush=True)
