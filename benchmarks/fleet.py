"""A synthetic fleet of any size: one job a second over 20 pools, four events a job, random ids of 22 characters.

Sending 20 million events through the consumer would take most of a run, so ClickHouse writes the stored history
itself, and a sample of it is checked against the real fold.
"""

import re
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.measuring import say
from lifecycle import Event
from lifecycle._base.sql import named_queries
from lifecycle.fold import _REVISION

SQL = named_queries(__package__, Path(__file__).with_suffix(".sql").name)
POOLS = 20
PENDING = 2400
# The stored history of every size ends here, and jobs numbered from 0 up come after it.
END = datetime.now(UTC).replace(microsecond=0) - timedelta(days=10)
_PER_INSERT = 100_000


def _sql(name):
    """The statement, with each `$name` in it replaced by the statement of that name."""
    return re.sub(r"\$(\w+)", lambda found: f"({_sql(found[1])})", SQL[name])


def _params(first, count):
    return {"first": first, "count": count, "end": END, "pools": POOLS, "pending": PENDING}


def event_lines(store, first, count):
    """The canonical lines of these jobs, in the order of their times."""
    return store.raw(_sql("lines_in_order"), _params(first, count), "TabSeparatedRaw")


def job_id(store, number):
    return store.value(_sql("id"), _params(number, 1))


def group_id(store, number):
    return store.value(_sql("group_id"), _params(number, 1))


def write_csv(store, jobs, path):
    with path.open("wb") as file:
        file.write(b"id,pool,queued,assigned,running,completed\n")
        for first in range(-jobs, 0, _PER_INSERT):
            file.write(store.raw(_sql("table"), _params(first, min(_PER_INSERT, -first)), "CSV").replace(b"\\N", b""))


def fill(store, jobs):
    _insert(store, jobs, _sql("insert_attempts"), _REVISION)
    _check_against_the_fold(store, jobs)
    settle(store)


def fill_released(database, jobs):
    """The same jobs in the tables of format 1."""
    _insert(database, jobs, _sql("insert_released_attempts"), revision=1)
    settle(database)


def _insert(database, jobs, insert_attempts, revision):
    say(f"storing {jobs:,} jobs")
    for first in range(-jobs, 0, _PER_INSERT):
        for statement in (_sql("insert_events"), insert_attempts):
            database.raw(statement, _params(first, min(_PER_INSERT, -first)) | {"revision": revision})
    since = END - timedelta(seconds=jobs + 1)
    sizes = (
        Event(time=since, system="ci", kind="pool", id=f"pool-{number}", note="max_slots", value=60)
        for number in range(POOLS)
    )
    database.insert_lines("_events", ["line"], [event.canonical() for event in sizes], "LineAsString")


def settle(store):
    """Wait for the merges that ClickHouse starts by itself. None is forced."""
    calm = 0
    while calm < 6:
        calm = 0 if store.value("SELECT count() FROM system.merges") else calm + 1
        time.sleep(0.5)


def disk_bytes(store):
    return store.value("SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = currentDatabase()")


def _check_against_the_fold(store, jobs):
    params = {"ids": [job_id(store, -number) for number in range(1, min(jobs, 4 * PENDING), 241)]}
    written = store.query(SQL["sample"], params).rows
    store.refold({("ci", "job", id) for id in params["ids"]})
    if len(written) != len(params["ids"]) or store.query(SQL["sample"], params).rows != written:
        raise RuntimeError("the generated rows are not what the fold gives")
