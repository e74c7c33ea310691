"""What must hold after a round. The ledger is the reference; the product is only asked whether it has caught up."""

import json
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import groupby

from click.testing import CliRunner

from lifecycle import Tracer
from lifecycle._base.errors import Unavailable
from lifecycle._base.settings import load_settings
from lifecycle._cli import main
from lifecycle._kafka.topic import extents
from lifecycle._log import LogReader
from lifecycle._pipeline.consumer import group_of
from lifecycle._pipeline.spans import unsent_count
from lifecycle._store import open_store
from lifecycle.ids import span_id
from tests.support import tables

from .processes import Violation


def check(pipeline):
    """Stop the hosts, let the daemons catch up, and compare. Returns counts of what was compared."""
    for emitter in pipeline.emitters:
        emitter.ask_to_stop()
    for emitter in pipeline.emitters:
        pipeline.finish(emitter)
    # What the scheduler could not ship before its exit is left for the next process in its home.
    if pipeline.path == "kafka" and LogReader(pipeline.log_folder(pipeline.home)).backlog():
        pipeline.command("ship").start()
    kept = pipeline.ledger.calls("kept")
    expected = _without_faults(pipeline, kept)
    with open_store(pipeline.settings, catch_up=False) as store:
        pipeline.wait("the log and Kafka to be consumed", lambda: _caught_up(pipeline, store))
        found = tables(store)
        same("events", map(_of_call, kept), map(_of_row, found["events"]))
        for name, rows in expected.items():
            same(f"rows of {name}", map(repr, rows), map(repr, found[name]))
        rejects = store.query("SELECT hex(bytes) AS data FROM rejects").rows
        same("rejects", pipeline.ledger.torn, (bytes.fromhex(row["data"]) for row in rejects))
        pipeline.wait("all spans to be sent", lambda: not unsent_count(store))
    traces = _check_traces(pipeline, expected)
    dropped = _check_drops(pipeline)
    _check_daemons(pipeline)
    return Counter(events=len(kept), attempts=len(expected["attempts"]), traces=traces, dropped=dropped)


def _without_faults(pipeline, calls):
    """The same calls, each made once and in peace."""
    home = pipeline.folder / "reference"
    tracer = Tracer(pipeline.system, home=home, strict=True)
    for call in calls:
        call.make(tracer)
    with open_store(load_settings(home=home)) as store:
        return tables(store)


def _caught_up(pipeline, store):
    if any(LogReader(pipeline.log_folder(home)).backlog() for home in pipeline.homes):
        return False
    if pipeline.path == "local":
        return True
    try:
        return not any(extent.lag for extent in extents(pipeline.settings, group_of(store, pipeline.settings)))
    except Unavailable:
        return False


def _of_call(call):
    return call.id, call.attempt, call.state, call.at_ms * 1000


def _of_row(row):
    return row["id"], row["attempt"], row["state"], _microseconds(row["time"])


def _microseconds(time):
    return (time - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


def same(what, expected, found):
    expected, found = Counter(expected), Counter(found)
    differences = [
        f"{items.total()} {what} are {word}, such as {next(iter(items))}"
        for word, items in (("missing", expected - found), ("unexpected", found - expected))
        if items
    ]
    if differences:
        raise Violation("; ".join(differences))


def _check_traces(pipeline, expected):
    stages = defaultdict(list)
    for row in expected["stages"]:
        stages[row["id"], row["attempt"]].append(row)
    ended = [attempt for attempt in expected["attempts"] if attempt["end_time"] is not None]
    wanted = [span for attempt in ended for span in _spans(attempt, stages[attempt["id"], attempt["attempt"]])]
    jobs = {attempt["trace_id"]: attempt["id"] for attempt in ended}
    found = [
        (id, span["operationName"], span["spanID"], span["startTime"], span["startTime"] + span["duration"])
        for trace_id, id in jobs.items()
        for span in (pipeline.servers.jaeger.trace(trace_id) or {"spans": []})["spans"]
    ]
    same("spans in Jaeger", wanted, found)
    if differing := [id for id, versions in pipeline.gateway.versions.items() if len(versions) > 1]:
        raise Violation(f"{len(differing)} spans were sent in differing forms, such as {differing[0]}")
    return len(jobs)


def _spans(attempt, stages):
    """The workload enters no stage or step twice."""

    def span(name, first, last, **place):
        own = span_id(attempt["system"], attempt["id"], attempt=attempt["attempt"], **place)
        return attempt["id"], name, own, _microseconds(first["start_time"]), _microseconds(last["end_time"])

    yield span(attempt["name"], attempt, attempt)
    for stage, run in groupby(stages, lambda row: row["stage"]):
        rows = list(run)
        yield span(stage, rows[0], rows[-1], stage=stage)
        yield from (span(row["step"], row, row, stage=stage, step=row["step"]) for row in rows if row["step"])


def _check_drops(pipeline):
    shown = 0
    for home in pipeline.homes:
        env = pipeline.variables | {"LIFECYCLE_HOME": str(home)}
        done = CliRunner().invoke(main, ["status", "--format", "json"], env=env, catch_exceptions=False)
        shown += json.loads(done.stdout)["dropped"]
    if shown != (dropped := len(pipeline.ledger.calls("dropped"))):
        raise Violation(f"{dropped} events were dropped, but status shows {shown}")
    if needless := dropped - pipeline.ledger.excused:
        raise Violation(f"{needless} events were dropped with room in the log and on the disk")
    return dropped


def _check_daemons(pipeline):
    for daemon in [process for process in pipeline.processes if process.expected]:
        pipeline.stop(daemon)
    for process in pipeline.processes:
        if b"Traceback" in process.log.read_bytes():
            raise Violation(f"{process.name} printed a traceback: see {process.log}")
