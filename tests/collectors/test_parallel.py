"""An import's shortcuts (parts in other processes, stand-ins for events, writes behind the reader) change nothing."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext
from pathlib import Path

import pytest

from lifecycle._base import forks
from lifecycle._base.errors import Unavailable
from lifecycle._base.settings import load_settings
from lifecycle._collect import importing, parallel
from lifecycle._facts import _Fact
from lifecycle._wire.rejects import to_line
from lifecycle.collectors import Collector, Context, Refused, _csv, _events, _slurm, _swf
from tests.support import START

from .helpers import FIXTURES, text_source


class Sink:
    name = "a list"

    def __init__(self):
        self.lines = []

    def write(self, batch):
        self.lines += [item.line if isinstance(item, _Fact) else to_line(item) for item in batch]
        return []


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(parallel, "PART_RECORDS", 7)
    monkeypatch.setattr(parallel, "_RUN_UP_RECORDS", 2)


@pytest.fixture
def imported(monkeypatch):
    def run(collector, text, sink=None, **options):
        sink, context = sink or Sink(), collector.context(tz="Europe/Oslo", **options)
        monkeypatch.setattr(importing, "open_sink", lambda *_, **__: nullcontext(sink))
        with importing.Importer(load_settings(), dry_run=False, slots={}) as importer:
            importer.run(collector, context, [text_source(text)], lambda _: None)
        return sorted(line for line in sink.lines if b'"kind":"pool"' not in line), context

    return run


def sacct(cluster_of=lambda job: "lab", day_of=lambda job: "2026-03-02"):
    header = "JobID|Cluster|Partition|State|Submit|Start|End|NCPUS|JobName\n"
    lines = [header]
    for job in range(1, 25):
        at, cluster = f"{day_of(job)} 10:{job:02}", cluster_of(job)
        cpus, id = "many" if job % 9 == 0 else 4, "what" if job == 14 else job
        lines.append(f"{id}|{cluster}|main|CANCELLED|{at}:00|{at}:10|{at}:20|{cpus}|{'sim' * (job % 2)}\n")
        # A spreadsheet has made the job's id of the first step's.
        steps = [f"{job}.batch", job, *(f"{job}.{step}" for step in range(1, job % 4))]
        lines += [f"{step}|||COMPLETED|{at}:10|{at}:10|{at}:{30 + n}|4|\n" for n, step in enumerate(steps)]
        lines += [header] * (job == 17)
    return "".join(lines)


WIDE = "id,submitted,started,ended,status\n" + "".join(
    f"j{job % 30},2026-03-02 10:{job:02},{'soon' if job % 11 == 9 else f'2026-03-02 11:{job:02}'},"
    f"2026-03-02 11:{job:02}:30,{'' if job == 20 else 'failed'}\n"
    for job in range(40)
)
CASES = {
    "sacct": (_slurm, sacct(), {}),
    "one cluster of two": (_slurm, sacct(cluster_of=lambda job: "ab"[job % 3 == 0]), {"cluster": "a"}),
    "a second cluster": (_slurm, sacct(cluster_of=lambda job: "ab"[job > 15]), {}),
    "a second cluster, as asked": (_slurm, sacct(cluster_of=lambda job: "ab"[job > 15]), {"system": "both"}),
    "a late date settles the order": (_slurm, sacct(day_of=lambda job: f"{3 + job // 2:02}/03/2026"), {}),
    "dates in two orders": (_slurm, sacct(day_of=lambda job: "13/03/2026" if job < 16 else "03/14/2026"), {}),
    "wide": (_csv, WIDE, {}),
    **{
        path: (module, (FIXTURES / path).read_text(), {})
        for module, path in [
            (_slurm, "slurm/jobs.psv"),
            (_slurm, "slurm/jobs.json"),
            (_slurm, "slurm/jobcomp.log"),
            (_csv, "csv/long.csv"),
            (_swf, "swf/small.swf"),
            (_events, "events/small.jsonl"),
        ]
    },
}


@pytest.mark.parametrize("case", CASES)
def test_an_import_gives_what_the_collector_gives_by_itself(imported, case):
    module, text, options = CASES[case]
    plain = module.COLLECTOR.context(tz="Europe/Oslo", **options)
    expected = sorted(map(to_line, module.COLLECTOR.collect(text_source(text), context=plain)))
    lines, context = imported(module.COLLECTOR, text, **options)
    assert lines == [line for line in expected if b'"kind":"pool"' not in line]
    assert lines or plain.refusals
    assert (context.refusals, context.periods) == (plain.refusals, plain.periods)
    assert [remark for remark in context.remarks if remark in plain.remarks] == plain.remarks
    assert context._trouble.odd_cells == plain._trouble.odd_cells
    assert context._trouble.good_cells == plain._trouble.good_cells


@pytest.mark.parametrize(
    "fields",
    [
        *({name: value} for name in ("name", "attempt", "attrs", "system") for value in ("", None, 'a"', 7)),
        *({"attrs": attrs} for attrs in ({}, {"a": ""}, {"a": None, "b": "1"}, {"b": 2, "a": True})),
        {"slots": -1},
        {"state": "asleep"},
    ],
    ids=str,
)
def test_a_light_event_is_the_event(fields):
    fields = {"id": "1", "state": "queued", "time": START} | fields
    plain, light = Context("ci"), Context("ci")
    light._gives_facts = True
    item = light.light_event(None, dict(fields))
    assert (item.line if isinstance(item, _Fact) else to_line(item)) == to_line(plain.event(**fields))
    assert light.remarks == plain.remarks


def numbers(act):
    """A collector of one number a line, whose events name the process that converted them."""

    def read(sources, context):
        def convert(line):
            act(int(line.value))
            return [context.event(id=line.value, time=START, state="queued", name=f"by {os.getpid()}.")]

        return context.convert_in_parallel(sources[0].lines(), convert)

    return Collector(name="lab", summary="", read=read), "".join(f"{number}\n" for number in range(1, 29))


def test_a_part_whose_process_dies_is_converted_here(imported):
    here = os.getpid()
    lines, _ = imported(*numbers(lambda number: number == 16 and os.getpid() != here and os._exit(1)))
    assert (len(lines), sum(f"by {here}.".encode() in line for line in lines)) == (28, 14)


def test_all_is_converted_here_if_no_process_can_start(imported, monkeypatch):
    def fork():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", fork)
    lines, _ = imported(*numbers(lambda _: None))
    assert sum(f"by {os.getpid()}.".encode() in line for line in lines) == 28


def test_a_refusal_in_a_later_part_names_its_line(imported):
    def act(number):
        if number == 10:
            raise Refused("no more")

    lines, context = imported(*numbers(act))
    assert (len(lines), context.refusals) == (9, [("input", "near line 10: no more")])


def test_closing_ends_a_copy_that_is_still_at_work():
    fork = forks.Fork(lambda: time.sleep(60))
    pid = fork._pid
    fork.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_copy_ends_by_itself_after_kill_9():
    code = (
        "import time; from lifecycle._base.forks import Fork; forks = [Fork(lambda: bytes(10**7)) for _ in 'ab'];"
        "print(*(fork._pid for fork in forks), flush=True); time.sleep(60)"
    )

    def is_at_work(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as parent:
        pids = parent.stdout.readline().split()
        were_at_work = list(map(is_at_work, pids))
        parent.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 10
    while any(map(is_at_work, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (were_at_work, list(map(is_at_work, pids))) == ([True, True], [False, False])


def test_a_write_that_fails_behind_the_reader_ends_the_import_with_nothing_covered(imported, monkeypatch):
    class Failing(Sink):
        def write(self, batch):
            if threading.current_thread() is not threading.main_thread():
                raise Unavailable("the store is down")
            return super().write(batch)

    monkeypatch.setattr(importing, "BATCH_ITEMS", 6)
    with pytest.raises(Unavailable):
        imported(_swf.COLLECTOR, (FIXTURES / "swf/small.swf").read_text(), sink := Failing())
    assert b'"partial"' in b"".join(sink.lines)
    assert b'"covered"' not in b"".join(sink.lines)


def test_a_collector_finds_its_earlier_batches_stored(embedded, monkeypatch):
    def read(sources, context):
        yield from (context.event(id=id, time=START, state="queued") for id in "abcde")
        found.extend(context.stored("abcde"))

    found, collector = [], Collector(name="lab", summary="", read=read)
    monkeypatch.setattr(importing, "BATCH_ITEMS", 2)
    with importing.Importer(load_settings(), dry_run=False, slots={}) as importer:
        importer.run(collector, collector.context(), [text_source("")], lambda _: None)
    assert sorted(found) == list("abcd")
