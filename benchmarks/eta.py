"""One forecast beside `why` of a job that has started, and so gets none. Whole processes are timed."""

import json
from datetime import timedelta

from benchmarks import fleet
from benchmarks.measuring import LIFECYCLE, at_most, in_turns, run

_WAITING = """
    SELECT min(id) FROM stages
    WHERE id IN {ids:Array(String)} AND stage = 'queued' AND end_time > {at:DateTime64(6, 'UTC')}
"""


def measure(lab):
    for jobs in (lab.small, lab.large):
        settings = lab.settings(jobs)
        store = lab.store(settings)
        # Every job starts within ten minutes, but for the newest, which never do.
        number = -fleet.PENDING - 1000
        then = fleet.END + timedelta(seconds=number + 30)
        ids = [fleet.job_id(store, number - earlier) for earlier in range(20)]
        waiting = store.value(_WAITING, {"ids": ids, "at": then})
        as_of = ["--format", "json", "--at", then.isoformat()]
        commands = (
            ["why", *as_of, "--", fleet.job_id(store, number - 1000)],
            ["eta", *as_of, "--", waiting],
            ["eta", *as_of, "--pool", "pool-1"],
        )
        why, *forecasts = in_turns(
            5, *(lambda words=words, s=settings: run([*LIFECYCLE, *words], **s) for words in commands)
        )
        for what, cost in zip(("a waiting job", "a job not yet submitted"), forecasts, strict=True):
            if json.loads(cost.output)["p90"] is None:
                raise RuntimeError(f"there was no forecast to time: {cost.output}")
            yield at_most(f"`eta` of {what} among {jobs:,}, against `why`", cost.seconds, why.seconds, 3, "{:.2f} s")
