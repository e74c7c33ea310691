"""An embedded store after 2,000 short commands, beside one after 20."""

import functools

from click.testing import CliRunner

from benchmarks.measuring import LIFECYCLE, at_most, in_turns, run
from lifecycle import Tracer
from lifecycle._cli import main


def measure(lab):
    many = lab.scaled(2000)
    (young, young_kib), (old, old_kib) = _used(lab, 20, many), _used(lab, many, many)

    def command(home):
        run([*LIFECYCLE, "emit", "queued", "one-more"], home=home)
        return run([*LIFECYCLE, "report", "latency"], home=home)

    before, after = in_turns(9, functools.partial(command, young), functools.partial(command, old))
    yield at_most(
        f"A report after {many:,} short commands, against 20", after.seconds, before.seconds, 1.25, "{:.2f} s"
    )
    yield at_most("The store's size, with the same events", old_kib, young_kib, 2, "{:,.0f} KiB")


def _used(lab, commands, jobs):
    """Each command opens the engine, takes in new events and closes it. They share a process only to save its start.

    The size rises and falls as parts are merged, so it is the mean over the last 20 commands.
    """
    home = lab.new_folder()
    tracer, sizes = Tracer("ci", home=home, kafka="", strict=True), []
    for number in range(commands):
        for id in range(number, jobs, commands):
            tracer.job(id).queued().running().completed()
        done = CliRunner().invoke(main, ["sql", "SELECT 1", "--home", str(home), "--clickhouse", ""])
        if done.exit_code:
            raise RuntimeError(done.output)
        if number >= commands - 20:
            sizes.append(sum(path.lstat().st_blocks for path in (home / "store").rglob("*")) / 2)
    return home, sum(sizes) / len(sizes)
