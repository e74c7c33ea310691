"""`make chaos`."""

import multiprocessing
import os
import shlex
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from lifecycle._base.text import count, duration
from tests.servers import MissingTool

from . import commands
from .faults import KINDS
from .launcher import DEFECTS
from .pipeline import Servers
from .schedule import play, rounds

_PATHS = ("kafka", "local", *commands.PATHS)


@click.command(context_settings={"show_default": True}, epilog=f"Kinds: {', '.join(KINDS)}")
@click.option("--seed", "seeds", type=int, multiple=True, default=(1, 2, 3, 4), help="May be repeated")
@click.option("--faults", type=click.IntRange(1), help="For each seed; by default 87, with each kind")
@click.option("--kind", "kinds", type=click.Choice(list(KINDS)), metavar="KIND", multiple=True, help="May be repeated")
@click.option("--path", type=click.Choice(_PATHS), help="Only a pipeline of that kind, or commands on such a store")
@click.option("--per-round", type=click.IntRange(1), default=16, help="Faults between two checks, at most")
@click.option("--round", "only_round", type=int, help="Play only this round")
@click.option("--defect", type=click.Choice(DEFECTS), help="Build in this mistake, to see it caught")
@click.option("--minutes", type=click.FloatRange(0), default=60, help="Stop and fail after this long")
def chaos(seeds, faults, kinds, path, per_round, only_round, defect, minutes):
    """Strike real servers and processes with seeded faults while events flow, and check that nothing is lost."""
    options = {"--faults": [faults], "--kind": kinds, "--path": [path], "--defect": [defect]}
    again = [f"{name} {value}" for name, values in options.items() for value in values if value]
    kinds, paths = kinds or list(KINDS), [path] if path else _PATHS
    schedule = [each for seed in dict.fromkeys(seeds) for each in rounds(seed, faults, kinds, paths, per_round)]
    schedule = [each for each in schedule if only_round in (None, each.number)]
    if not schedule:
        raise click.UsageError("these options leave no fault to play")

    for name in [name for name in os.environ if name.startswith(("LIFECYCLE_", "OTEL_", "TRACEPARENT"))]:
        del os.environ[name]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    run = Run(Path(tempfile.mkdtemp(prefix="lifecycle-chaos-")), defect, minutes)
    try:
        run.play_all(schedule)
    except MissingTool as missing:
        raise click.ClickException(str(missing)) from None
    finally:
        if not run.failures:
            shutil.rmtree(run.folder, ignore_errors=True)
    run.sum_up()
    for round_, cause in run.failures:
        words = " ".join([f"--seed {round_.seed} --round {round_.number} --per-round {per_round}", *again])
        click.echo(f"\nFAILED {round_}: {cause}\nTo repeat it: make chaos ARGS={shlex.quote(words)}")
    if run.failures:
        click.echo(f"The logs are in {run.folder}")
        sys.exit(1)


class Run:
    def __init__(self, folder, defect, minutes):
        self.folder, self._defect = folder, defect
        self.failures = []
        self._started = time.monotonic()
        self._deadline = self._started + 60 * minutes
        self._struck, self._failed, self._compared = Counter(), Counter(), Counter()

    def play_all(self, schedule):
        """A pipeline mostly waits, so the rounds that need no server are played beside it, in a second process."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as aside, Servers(self.folder) as servers:
            try:
                started = {
                    str(round_): aside.submit(play, round_, self.folder, None, self._defect, self._deadline)
                    for round_ in schedule
                    if round_.path == "embedded"
                }
                for round_ in sorted(schedule, key=lambda round_: str(round_) in started):
                    click.echo(str(round_).capitalize())
                    if future := started.get(str(round_)):
                        self._record(round_, future.result())
                    else:
                        self._record(round_, play(round_, self.folder, servers, self._defect, self._deadline))
            finally:
                aside.shutdown(cancel_futures=True)

    def _record(self, round_, played):
        for kind, detail, seconds in played.faults:
            if seconds is None:
                click.echo(f"      skipped {kind}: {detail}")
                continue
            self._struck[kind, round_.path] += 1
            click.echo(f"{self._struck.total():4}  {round_.path:<8}  {kind:<24}{seconds:5.1f} s  {detail}".rstrip())
        if played.failure is not None:
            self.failures.append((round_, played.failure))
            self._failed.update(round_.kinds)
        self._compared += played.compared
        click.echo(f"      FAILED: {played.failure}" if played.failure else f"      ok: {_in_words(played.compared)}")

    def sum_up(self):
        click.echo(f"\n{'Kind':<24}{''.join(f'{path:>10}' for path in _PATHS)}  In failed rounds")
        for kind in KINDS:
            counts = [self._struck[kind, path] for path in _PATHS]
            if any(counts) or self._failed[kind]:
                click.echo(f"{kind:<24}{''.join(f'{each:10}' for each in counts)}{self._failed[kind]:18}")
        took = duration(time.monotonic() - self._started)
        click.echo(f"\n{count(self._struck.total(), 'fault')} in {took}; {count(len(self.failures), 'round')} failed")
        click.echo(f"Found right: {_in_words(self._compared)}")


def _in_words(compared):
    stored = ", ".join(f"{compared[name]:,} {name}" for name in ("events", "attempts", "traces"))
    return f"{stored}; {compared['dropped']:,} dropped and counted"


if __name__ == "__main__":
    chaos(prog_name="python -m tests.chaos")
