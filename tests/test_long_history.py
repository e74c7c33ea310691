"""Questions about now, one hour, one job or one group read no more rows when older history is added."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.history import questions
from lifecycle._wire.lines import fact_of
from lifecycle.events import parse_event
from tests.serve.server import ServeHere

pytestmark = pytest.mark.slow

END = datetime.now(UTC).replace(microsecond=0)
MINUTES_A_DAY = 1440


def history(first_day, last_day):
    """Simulated. Each minute: a worker with a disk and a job, a pass of a loop, and a watcher's notes."""
    for minute in range(first_day * MINUTES_A_DAY, last_day * MINUTES_A_DAY):
        start, name, pool = (
            END - timedelta(minutes=minute + 1),
            f"{minute * 2654435761 % 2**32:x}",
            f"pool-{minute % 2}",
        )
        job = {"id": f"job-{name}", "pool": pool, "group_id": f"push-{minute // 20}"}
        worker = {"kind": "worker", "id": f"vm-{name}", "pool": pool}
        disk = {"kind": "resource", "id": f"disk-{name}", "parent": worker["id"]}
        loop = {"kind": "loop", "id": name, "name": "scan"}
        for seconds, fields in [
            (0, job | {"state": "queued"}),
            (90, job | {"state": "running", "host": worker["id"]}),
            (400, job | {"state": "completed" if minute % 30 else "killed"}),
            (5, worker | {"state": "requested"}),
            (80, worker | {"state": "running"}),
            (500, worker | {"state": "stopped"}),
            (6, disk | {"state": "running"}),
            (510, disk | {"state": "stopped"}),
            (1, loop | {"state": "running"}),
            (3, loop | {"state": "completed"}),
            (0, {"kind": "pool", "id": pool, "note": "max_slots", "value": 9}),
            (0, {"kind": "pool", "id": pool, "note": "reported_pending", "value": minute % 3}),
            (0, {"kind": "pool", "id": pool, "note": "error", "reason": "no quota"}),
            (0, {"kind": "pool", "id": "*", "note": "covered", "attrs": {"until": str(start + timedelta(minutes=1))}}),
        ]:
            if (time := start + timedelta(seconds=seconds)) < END:
                line = json.dumps(fields | {"system": "ci", "time": time.isoformat()}).encode()
                yield fact_of(line) or parse_event(line)


def add(store, events):
    store.ingest(events)
    # How far the merges have come is a matter of chance.
    for table in ("_events", "_attempts_by_day", "_notes", "_stated_periods", "_activity"):
        store.raw(f"OPTIMIZE TABLE {table} FINAL")


def test_older_history_is_not_read(embedded, quick_cli, home):
    until = END - timedelta(hours=2)
    asked = questions(f"job-{150 * 2654435761 % 2**32:x}", "push-7", until - timedelta(hours=1), until)

    everything = [each for group in asked.values() for each in group]

    def counted(ask, question):
        count = "SELECT sum(value) FROM system.events WHERE event = 'SelectedRows'"
        before = embedded.value(count)
        ask(question)
        return embedded.value(count) - before

    def rows_read():
        """The count is the whole engine's, so no server works in the background while the commands are asked."""
        commands = [each for each in everything if not isinstance(each, str)]
        found = {str(words): counted(lambda words: quick_cli(*words), words) for words in commands}
        with ServeHere(home) as server:

            def get(path):
                assert server.get(path).status_code in (200, 303)

            return found | {path: counted(get, path) for path in everything if isinstance(path, str)}

    add(embedded, history(0, 9))
    short = rows_read()
    add(embedded, history(9, 36))
    long = rows_read()
    assert min(short.values()) > 0
    assert {question: (short[question], rows) for question, rows in long.items() if rows > 1.5 * short[question]} == {}
