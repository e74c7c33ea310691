"""Every built-in collector passes the check that plug-ins are given, and the check can fail."""

import itertools
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from lifecycle._collect import registry
from lifecycle.collectors import Collector, Option, Watcher, check_collector

from . import test_slurm_watch as slurm_watch
from .helpers import FIXTURES
from .test_slurm_watch import slurm  # noqa: F401
from .test_taskcluster_watch import GROUP, server  # noqa: F401

LOGS = sorted((FIXTURES / "autotest").glob("*.log.*"))
SWF = FIXTURES / "swf/small.swf"
# The samples, and the lines of their header where the other lines may come in any order.
SAMPLES = [
    ("airflow", [FIXTURES / "airflow/tries.json", FIXTURES / "airflow/tasks.json"], None),
    ("autotest", [FIXTURES / "autotest/entries.tsv", FIXTURES / "autotest/special_tasks.csv"], 1),
    ("autotest", LOGS, None),
    ("csv", [FIXTURES / "csv/wide.csv"], 1),
    ("csv", [FIXTURES / "csv/long.csv"], 1),
    ("events", [FIXTURES / "events/small.jsonl"], 0),
    ("github", [FIXTURES / "github/jobs.json"], None),
    ("gitlab", [FIXTURES / "gitlab/jobs.json"], None),
    ("gitlab", [FIXTURES / "gitlab/hooks.jsonl"], 0),
    ("htcondor", [FIXTURES / "htcondor/history", FIXTURES / "htcondor/history.json"], None),
    ("htcondor", [FIXTURES / "htcondor/jobs.log"], None),
    ("pbs", sorted((FIXTURES / "pbs/accounting").iterdir()), None),
    ("pbs", [FIXTURES / "pbs/torque.log"], None),
    ("kubernetes", [FIXTURES / "kubernetes/pods.jsonl", FIXTURES / "kubernetes/cluster.json"], 0),
    ("slurm", [FIXTURES / "slurm/jobs.psv", FIXTURES / "slurm/nodes.txt"], None),
    ("slurm", [FIXTURES / "slurm/jobs.json"], None),
    ("slurm", [FIXTURES / "slurm/jobcomp.log"], 0),
    ("swarming", [FIXTURES / "swarming/tasks.json", FIXTURES / "swarming/bot-events.json"], None),
    ("swf", [SWF], None),
    ("taskcluster", [FIXTURES / "taskcluster/group.json"], None),
]


@pytest.mark.parametrize(("name", "samples", "header_lines"), SAMPLES)
def test_imports(name, samples, header_lines):
    check_collector(registry.load(name), *samples, header_lines=header_lines)


def test_no_collector_is_left_out():
    assert {name for name, *_ in SAMPLES} | {"cylc"} == set(registry.names())


def test_watch_autotest(tmp_path):
    logs = [shutil.copy(log, tmp_path) for log in LOGS]
    for log in logs:  # its lines have no year, so a watcher goes by when it was written
        os.utime(log, (0, datetime(2018, 3, 2, 12, tzinfo=UTC).timestamp()))
    check_collector(registry.load("autotest"), *logs, watch={"log": logs})


def test_watch_cylc(tmp_path):
    run = shutil.copytree(FIXTURES / "cylc/run1", tmp_path / "cylc-run/rain/run1")
    with closing(sqlite3.connect(run / "log/db")) as database:
        database.executescript((FIXTURES / "cylc/db.sql").read_text())
    check_collector(registry.load("cylc"), run, watch={"folder": [str(run)]})


def test_watch_htcondor():
    log = FIXTURES / "htcondor/jobs.log"
    check_collector(registry.load("htcondor"), log, watch={"log": [str(log)]})


def test_watch_pbs():
    folder = FIXTURES / "pbs/accounting"
    check_collector(registry.load("pbs"), folder, watch={"folder": folder, "since": datetime(2000, 1, 1, tzinfo=UTC)})


def test_watch_taskcluster(server):  # noqa: F811
    options = {"root_url": server.url, "group": [GROUP]}
    check_collector(registry.load("taskcluster"), FIXTURES / "taskcluster/group.json", watch=options)


def test_watch_slurm(slurm, tmp_path):  # noqa: F811
    submit = slurm_watch.T
    row = f"7|cpu|COMPLETED|{submit}|{submit}|{submit + 10}|{submit + 20}"
    (tmp_path / "jobs.psv").write_text(f"JobID|Partition|State|Submit|Eligible|Start|End\n{row}\n")
    slurm.now = submit + 25
    slurm.answers = {"squeue": [], "sacct": slurm_watch.job("COMPLETED", start=10, end=20), "sinfo": []}
    check_collector(registry.load("slurm"), tmp_path / "jobs.psv", watch={})


def read(sources, context):
    def convert(line):
        id, state, second = line.value.split()
        yield context.event(line, id=id, state=state, time=context.time(1772445600 + int(second)))

    return context.convert(sources[0].lines(), convert)


def poll(context, state):
    return read([context.source(context.options["log"])], context)


GOOD = Collector(name="lab", summary="", read=read, watch=Watcher(poll=poll, summary="", options=[Option("log", "")]))
_ticks = itertools.count()


def changed(events, change):
    return [event.model_copy(update=change(number)) for number, event in enumerate(events)]


def careless(sources, context):
    return [*read(sources, context)] if [line.value.split()[2] for line in sources[0].lines()] else []


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"read": lambda *given: changed(read(*given), lambda _: {"seq": next(_ticks)})}, "repeated import"),
        ({"read": lambda s, c: changed(read(s, c), lambda _: {"attempt": len(c.stored(["a"])) + 1})}, "add nothing"),
        ({"read": lambda *given: changed(read(*given), lambda number: {"attempt": number + 1})}, "order of lines"),
        ({"read": careless}, "list index out of range"),
        ({"watch": replace(GOOD.watch, poll=lambda *given: list(poll(*given))[1:])}, "what an import does"),
        (
            {"watch": replace(GOOD.watch, poll=lambda *given: changed(poll(*given), lambda _: {"seq": next(_ticks)}))},
            "sees no change",
        ),
    ],
)
def test_the_check_finds_each_kind_of_fault(tmp_path, fault, message):
    (log := tmp_path / "log").write_text("a queued 0\na running 5\na completed 9\nb queued 7\n")
    check_collector(GOOD, log, header_lines=0, watch={"log": log})
    with pytest.raises((AssertionError, IndexError), match=message):
        check_collector(replace(GOOD, **fault), log, header_lines=0, watch={"log": log})
