"""`make chaos`."""

import os
import shlex
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from lifecycle._base.errors import LifecycleError
from lifecycle._base.text import count, duration
from tests.servers import MissingTool

from .faults import KINDS
from .launcher import DEFECTS
from .pipeline import Pipeline, Servers
from .processes import Violation
from .schedule import play, rounds

_PATHS = ("kafka", "local")


@click.command(context_settings={"show_default": True}, epilog=f"Kinds: {', '.join(KINDS)}")
@click.option("--seed", "seeds", type=int, multiple=True, default=(1, 2, 3, 4), help="May be repeated")
@click.option("--faults", type=click.IntRange(1), help="For each seed; by default one of each kind")
@click.option("--kind", "kinds", type=click.Choice(list(KINDS)), metavar="KIND", multiple=True, help="May be repeated")
@click.option("--path", type=click.Choice(_PATHS), help="Only through Kafka, or only into an embedded store")
@click.option("--per-round", type=click.IntRange(1), default=16, help="Faults between two checks, at most")
@click.option("--round", "only_round", type=int, help="Play only this round")
@click.option("--defect", type=click.Choice(DEFECTS), help="Build in this mistake, to see it caught")
@click.option("--minutes", type=click.FloatRange(0), default=60, help="Stop and fail after this long")
def chaos(seeds, faults, kinds, path, per_round, only_round, defect, minutes):
    """Strike real servers and processes with seeded faults while events flow, and check that nothing is lost."""
    options = {"--faults": [faults], "--kind": kinds, "--path": [path], "--defect": [defect]}
    again = [f"{name} {value}" for name, values in options.items() for value in values if value]
    kinds, paths = kinds or list(KINDS), [path] if path else _PATHS
    schedule = [
        each for seed in dict.fromkeys(seeds) for each in rounds(seed, faults or len(kinds), kinds, paths, per_round)
    ]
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
        with Servers(self.folder) as servers:
            for round_ in schedule:
                if time.monotonic() > self._deadline:
                    self.failures.append((round_, "the run's time was up before it began"))
                    return
                self._play(round_, servers)

    def _play(self, round_, servers):
        def struck(kind, detail, seconds):
            self._struck[kind, round_.path] += 1
            click.echo(f"{self._struck.total():4}  {round_.path}  {kind:<24}{seconds:5.1f} s  {detail}".rstrip())

        click.echo(f"{str(round_).capitalize()}")
        name = f"chaos_{round_.seed}_{round_.number}".replace("-", "n")
        try:
            with Pipeline(name, round_.path, self.folder / name, servers, self._defect, self._deadline) as pipeline:
                compared = play(round_, pipeline, struck)
        except (Violation, LifecycleError) as violation:
            self.failures.append((round_, violation))
            self._failed.update(round_.kinds)
            click.echo(f"      FAILED: {violation}")
        else:
            self._compared += compared
            click.echo(f"      ok: {_in_words(compared)}")

    def sum_up(self):
        click.echo(f"\n{'Kind':<24}{'kafka':>6}{'local':>7}  In failed rounds")
        for kind in KINDS:
            through_kafka, local = (self._struck[kind, path] for path in _PATHS)
            if through_kafka or local or self._failed[kind]:
                click.echo(f"{kind:<24}{through_kafka:6}{local:7}{self._failed[kind]:18}")
        took = duration(time.monotonic() - self._started)
        click.echo(f"\n{count(self._struck.total(), 'fault')} in {took}; {count(len(self.failures), 'round')} failed")
        click.echo(f"Found right: {_in_words(self._compared)}")


def _in_words(compared):
    stored = ", ".join(f"{compared[name]:,} {name}" for name in ("events", "attempts", "traces"))
    return f"{stored}; {compared['dropped']:,} dropped and counted"


if __name__ == "__main__":
    chaos(prog_name="python -m tests.chaos")
