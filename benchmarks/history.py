"""Each question about now, one hour, one job or one group, beside itself on a tenth of the history."""

from datetime import timedelta
from urllib.parse import urlencode

from benchmarks import fleet
from benchmarks.measuring import LIFECYCLE, at_most, in_turns, run, say
from lifecycle._ask.reports import REPORTS

_LIMIT = 1.5
_SHOW = "`show` of a job"
# It reads little but one block of each part of a table, and a larger table has a few more parts.
_KNOWN_MISSES = {f"{_SHOW}: rows read": 2.5}
_ROWS_READ = "SELECT sum(value) FROM system.events WHERE event = 'SelectedRows'"


def questions(job, group, since, until):
    """By what they are called in the results: the commands' words, and the paths of `serve`."""
    hour = ["--since", since.isoformat(), "--until", until.isoformat()]
    needs = {
        "critical-path": ["--group-id", group],
        "compare": ["--split", (since + (until - since) / 2).isoformat()],
    }
    return {
        "`pending`, `capacity` and `stuck`": [["report", name] for name in ("pending", "capacity", "stuck")],
        "`why` of a job": [["why", "--", job]],
        _SHOW: [["show", "--", job]],
        "A group's `critical-path` and `latency`": [
            ["report", name, "--group-id", group] for name in ("critical-path", "latency")
        ],
        "Every report on one hour": [
            *(["report", name, *hour, *needs.get(name, [])] for name in REPORTS),
            *(["report", name, *hour, "--every", "5m"] for name in ("pending", "capacity")),
            ["report", "latency", *hour, "--kind", "group", "--censored"],
        ],
        "`what-if` on one hour": [["what-if", "--pool", "pool-1", *hour]],
        "`check`": [["check"]],
        "`/metrics` and the pages": [
            "/metrics",
            "/",
            "/pool?system=ci&pool=pool-1",
            f"/job?{urlencode({'id': job})}",
            f"/group?{urlencode({'group_id': group})}",
            *(f"{path}?{urlencode({'since': since, 'until': until})}" for path in ("/usage", "/waits", "/failures")),
            f"/search?{urlencode({'q': job})}",
        ],
    }


def measure(lab):
    stores = lab.settings(lab.small), lab.settings(lab.large)
    counter = lab.store(stores[0])
    number = -min(lab.small // 2, 3 * 3600)
    until = fleet.END + timedelta(seconds=number)
    asked = questions(fleet.job_id(counter, number), fleet.group_id(counter, number), until - timedelta(hours=1), until)

    def cost(question, settings, get):
        before = counter.value(_ROWS_READ)
        if isinstance(question, str):
            seconds = get(question)
        else:
            # `check` exits 1, since the pools are backed up.
            seconds = run([*LIFECYCLE, *question], status=int(question == ["check"]), **settings).seconds
        return seconds, counter.value(_ROWS_READ) - before

    with lab.serving(stores[0]) as get_small, lab.serving(stores[1]) as get_large:
        for what, group in asked.items():
            costs = []
            for each in group:
                small, large = in_turns(
                    3, lambda q=each: cost(q, stores[0], get_small), lambda q=each: cost(q, stores[1], get_large)
                )
                say(f"{small[0]:.2f} to {large[0]:.2f} s, {small[1]:,} to {large[1]:,} rows: {each}")
                costs.append((small, large))
            for place, name, form in ((1, "rows read", "{:,}"), (0, "time", "{:.2f} s")):
                small, large = max(costs, key=lambda pair, place=place: pair[1][place] / pair[0][place])
                title = f"{what}: {name}"
                yield at_most(title, large[place], small[place], _LIMIT, form, _KNOWN_MISSES.get(title))
