"""Printing a long answer, beside a tenth of it: 100,000 rows of `sql` in each format, and `show` of 20,000 steps.

A new process runs the command on a tiny answer, to load all modules, and then on the long one, with the output thrown
away. The figures are the second run's CPU time and how far it raised the process's peak memory; the tenth's are the
median of three. ClickHouse is a server, so its own work is in neither. Linear is 10, and the rest is room for noise.
"""

import contextlib
import json
import os
import resource
import sys
import time
from datetime import UTC, datetime, timedelta

from benchmarks.measuring import at_most, in_turns, run

_LINEAR = 15
_ROWS = """
SELECT 'ci' AS system, hex(cityHash64(number)) AS id, number % 3 AS attempt, concat('pool-', number % 20) AS pool,
    'queued' AS stage, toDateTime64(1772409600 + number, 6) AS start_time, number / 7 AS seconds
FROM numbers({})
"""


def measure(lab):
    from lifecycle import Event

    settings, rows, steps = lab.settings(), lab.scaled(100_000), lab.scaled(20_000)
    start = datetime.now(UTC) - timedelta(days=1)
    lab.store(settings).ingest(
        Event(time=start + timedelta(seconds=step), system="ci", id=f"job-{size}", state="running", step=f"test {step}")
        for size in (1, steps // 10, steps)
        for step in range(size)
    )

    def against_a_tenth(what, size, command):
        def cost(size):
            done = run([sys.executable, "-m", __name__, json.dumps([command(1), command(size)])], **settings)
            return json.loads(done.output)

        (small,), large = in_turns(3, lambda: cost(size // 10)), cost(size)
        yield at_most(f"CPU of {what}, against a tenth", large[0], small[0], _LINEAR, "{:.2f} s")
        yield at_most("Its memory", large[1], max(small[1], 1), _LINEAR, "{:.0f} MiB")

    for format_ in ("table", "json", "csv", "markdown"):
        yield from against_a_tenth(
            f"printing {rows:,} rows as {format_}",
            rows,
            lambda size, format_=format_: ["sql", _ROWS.format(size), "--format", format_, "--all-rows"],
        )
    yield from against_a_tenth(f"`show` of {steps:,} steps", steps, lambda size: ["show", f"job-{size}", "--all-rows"])


def _cost(arguments):
    from lifecycle._cli import main

    def used():
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return time.process_time(), peak / (2**20 if sys.platform == "darwin" else 1024)

    before = used()
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        main(arguments, standalone_mode=False)
    return [after - first for after, first in zip(used(), before, strict=True)]


if __name__ == "__main__":
    print(json.dumps([_cost(arguments) for arguments in json.loads(sys.argv[1])][-1]))
