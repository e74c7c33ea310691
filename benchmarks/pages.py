"""The overview and a pool's page beside the first release's, and the queries that thousands of pools take."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from benchmarks import fleet
from benchmarks.measuring import LIFECYCLE, at_least, at_most, in_turns, run, shown
from lifecycle import Event

_PAGES = {"The overview": "/?", "A pool's page": "/pool?system=ci&pool=pool-1&"}
_FEW_POOLS, _MANY_POOLS = 20, 2000
_QUERIES = "SELECT sum(value) FROM system.events WHERE event = 'InitialQuery'"


def against_the_first_release(lab):
    """Each release serves its own store of the same jobs. Ours gives the median of three requests, and the first
    release its only one, each after a request that warms it up.

    With no period in the address, ours opens so busy a log on its last day, and the first release on its last 30 days.
    So a second row for each page gives both the same day.
    """
    last_day = urlencode({"since": (fleet.END - timedelta(days=1)).isoformat()})
    warm_up = "/?" + urlencode({"since": (fleet.END - timedelta(minutes=1)).isoformat(), "system": "ci"})
    settings, released_settings = lab.settings(lab.large), lab.released_settings(lab.large)
    with lab.serving(settings) as get, lab.serving(released_settings, lab.released) as get_released:
        get(warm_up)
        get_released(warm_up)
        for name, path in _PAGES.items():
            ours, ours_of_a_day = in_turns(3, lambda p=path: get(p), lambda p=path: get(p + last_day))
            what = f"{name} with {lab.large:,} jobs: the first release's, against today's"
            yield at_least(what, get_released(path), ours, 10, "{:.1f} s", known_miss=6)
            yield shown("The same where both show one day", get_released(path + last_day), ours_of_a_day, "{:.1f} s")


def against_fewer_pools(lab):
    """In each pool one job has waited for two hours beside free slots. The ClickHouse server counts the queries."""
    (few, few_s), (many, many_s) = (_queries(lab, pools) for pools in (_FEW_POOLS, _MANY_POOLS))
    for name in few:
        what = f"Queries of {name} with {_MANY_POOLS:,} backed-up pools, against {_FEW_POOLS}"
        yield at_most(what, many[name], few[name], 1, "{:,}")
    yield shown("The overview's time with those pools", many_s, few_s, "{:.1f} s")


def _queries(lab, pools):
    """The number of queries by question, and the overview's seconds."""
    settings, queued = lab.settings(), datetime.now(UTC) - timedelta(hours=2)
    store = lab.store(settings)
    store.ingest(
        Event(time=queued, system="ci", **fields)
        for pool in (f"pool-{number}" for number in range(pools))
        for fields in (
            {"kind": "pool", "id": pool, "note": "max_slots", "value": 4},
            {"id": f"job-of-{pool}", "state": "queued", "pool": pool},
        )
    )

    def counted(work):
        before = store.value(_QUERIES)
        work()
        return store.value(_QUERIES) - before - 1

    counts = {
        "`check`": counted(lambda: run([*LIFECYCLE, "check"], status=1, **settings)),
        "`report backlogs`": counted(lambda: run([*LIFECYCLE, "report", "backlogs"], **settings)),
    }
    with lab.serving(settings) as get:
        [seconds] = in_turns(3, lambda: get("/"))
        return counts | {
            "the overview": counted(lambda: get("/")),
            "`/metrics`": counted(lambda: get("/metrics")),
        }, seconds
