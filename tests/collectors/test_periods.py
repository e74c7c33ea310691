"""What an import or a watcher states about its period and its pools."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from lifecycle._base.errors import Unavailable
from lifecycle._base.settings import load_settings
from lifecycle._collect import importing, periods, registry
from lifecycle._collect.periods import Period, Polls
from lifecycle.collectors import Collector, Refused, Source
from lifecycle.events import Event, parse_event
from lifecycle.fold import _Fact

from .helpers import FIXTURES


def day(number):
    return datetime(2026, 3, number, tzinfo=UTC)


def read(sources, context):
    """Lines of `ID STATE DAY`, or of what to tell the context."""

    def convert(line):
        match line.value.split():
            case ["covers", *days]:
                context.covers(*(day(int(each)) for each in days))
            case ["size", slots]:
                context.size("cpu", int(slots))
            case ["shared"]:
                context.shares_hosts(["cpu", "gpu"])
            case ["broken"]:
                raise Refused("cut short")
            case [id, "worker", number]:
                yield context.event(kind="worker", id=id, state="running", time=day(int(number)), pool="cpu")
            case [id, "either", number]:
                yield context.event(id=id, state="queued", time=day(int(number)), attrs={"waits_in": "cpu,gpu"})
            case [id, "size", number]:
                yield context.event(kind="pool", id=id, note="max_slots", value=99, time=day(int(number)))
            case [id, state, number]:
                time = day(int(number)) if len(number) < 4 else day(1).replace(year=int(number))
                yield context.event(id=id, state=state, time=time, pool="cpu")

    return context.convert(sources[0].lines(), convert)


LAB = Collector(name="lab", summary="", read=read)
JOBS = "a queued 1\na running 3\na completed 9\n"


@pytest.fixture
def run(quick_cli, tmp_path, monkeypatch):
    """Imports texts, and gives the summary."""
    load = registry.load
    monkeypatch.setattr(registry, "names", lambda: ["events", "lab"])
    monkeypatch.setattr(registry, "load", lambda name: LAB if name == "lab" else load(name))

    def run(*texts, flags="", status=0):
        paths = [tmp_path / f"file{number}" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return quick_cli("import", "lab", *paths, "--tz", "UTC", *flags.split(), status=status).stderr

    return run


@pytest.fixture
def written(monkeypatch):
    """The events that reach the sink, for tests that need no store."""
    items = []

    class Sink:
        name = "a list"

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

        def write(self, batch):
            items.extend(parse_event(item.line) if isinstance(item, _Fact) else item for item in batch)
            return []

    monkeypatch.setattr(importing, "open_sink", lambda *_, **__: Sink())
    return items


def brief(events):
    """Each note of a pool: its name, pool, first and last day, and any value."""
    notes = [event for event in events if isinstance(event, Event) and event.kind == "pool"]
    return [
        (each.note, each.id, each.time.day, int((each.attrs or {}).get("until", "0" * 10)[8:10]))
        + (() if each.value is None else (each.value,))
        for each in notes
    ]


def stored(store, system="lab"):
    return [
        event for _, events in store.histories([(system, "pool", "*"), (system, "pool", "cpu")]) for event in events
    ]


@pytest.mark.parametrize(
    ("texts", "flags", "partial", "covered"),
    [
        ([JOBS], "", (1, 9), []),
        ([JOBS + "covers"], "", (1, 9), [(1, 9)]),
        ([JOBS + "covers 4"], "", (1, 9), [(4, 9)]),
        ([JOBS + "covers 4 12"], "", (1, 12), [(4, 12)]),
        ([JOBS + "b queued 2099\ncovers"], "", (1, 9), [(1, 9)]),
        (["b queued 20\nb killed 25\ncovers", JOBS + "covers"], "", (1, 25), [(1, 9), (20, 25)]),
        ([JOBS + "covers", "b queued 5\nb killed 25\ncovers"], "", (1, 25), [(1, 25)]),
        ([JOBS + "covers 4"], "--covers 2026-03-02..2026-03-20", (1, 20), [(2, 20)]),
        ([JOBS + "covers 4"], "--covers ..2026-03-07", (1, 9), [(4, 7)]),
        ([JOBS], "--covers 2026-03-02..", (1, 9), [(2, 9)]),
        ([JOBS], "--covers 2026-03-03..2026-03-06T00:00Z --tz Asia/Tokyo", (1, 9), [(2, 6)]),
        (["nothing\n"], "--covers 2026-03-02..2026-03-04", (2, 4), [(2, 4)]),
    ],
)
def test_an_import_states_its_reach_and_only_what_is_known_to_be_covered(run, written, texts, flags, partial, covered):
    said = run(*texts, flags=flags)
    assert brief(written) == [("partial", "*", *partial), *(("covered", "*", *each) for each in covered)]
    assert said.count("00:00Z: all jobs") == len(covered)
    assert ("no idle time is claimed" in said) == ("what-if and eta give no answer" in said) == (not covered)


def test_a_period_never_ends_after_now(run, written):
    run(JOBS, flags="--covers 2026-03-02..2099-01-01")
    assert all(datetime.fromisoformat(event.attrs["until"]) <= periods.now() for event in written[:2])


@pytest.mark.parametrize(
    ("texts", "flags"),
    [
        ([JOBS + "covers\nbroken"], ""),
        ([JOBS, "broken"], "--covers 2026-03-02..2026-03-04"),
        ([JOBS], "--covers 2026-03-02..2026-03-04 absent"),
        ([JOBS + "covers\nb queued x\nc queued x\n"], ""),
        ([JOBS], "--covers 2026-03-20.."),
    ],
)
def test_what_was_not_read_whole_is_not_covered(run, written, texts, flags):
    run(*texts, flags=flags, status=1)
    assert brief(written) == [("partial", "*", 1, 9)]


def test_an_import_that_is_cut_off_has_already_said_that_it_is_partial(run, written, monkeypatch):
    def items(sources, context):
        yield from read(sources, context)
        raise importing.SinkFault(Unavailable("gone"))

    collector = Collector(name="lab", summary="", read=items)
    monkeypatch.setattr(importing, "BATCH_ITEMS", 2)
    with importing.Importer(load_settings(), dry_run=False, slots={}) as importer, pytest.raises(Unavailable):
        importer.run(collector, collector.context(), [Source("a", data=JOBS.encode())], lambda _: None)
    assert brief(written) == [("partial", "*", 1, 3)]


def test_event_lines_state_nothing_unless_asked(quick_cli, written):
    quick_cli("import", FIXTURES / "events/small.jsonl")
    assert brief(written) == [("max_slots", "linux", 2, 0, 8)]
    written.clear()
    quick_cli("import", FIXTURES / "events/small.jsonl", "--covers", "2026-03-01..2026-03-04", "--tz", "UTC")
    assert brief(written)[:-1] == [("partial", "*", 1, 4), ("covered", "*", 1, 4)]
    assert {event.system for event in written} == {"ci"}


@pytest.mark.parametrize(
    ("text", "flags", "sizes"),
    [
        (JOBS, "--slots cpu=8", [("cpu", 1, 9, 8)]),
        (JOBS + "covers 4", "--slots cpu=8", [("cpu", 4, 9, 8)]),
        (JOBS, "--slots cpu=9@2026-03-05 --slots cpu=8", [("cpu", 1, 5, 8), ("cpu", 5, 9, 9)]),
        (JOBS, "--slots cpu=7@2025-01-01 --slots cpu=8@2026-01-01", [("cpu", 1, 9, 8)]),
        (JOBS + "covers 9", "--slots cpu=8", [("cpu", 9, 9, 8)]),
        (JOBS + "covers 6 6", "--slots cpu=8 --slots cpu=9@2026-03-05", [("cpu", 4, 5, 8), ("cpu", 5, 6, 9)]),
        (JOBS + "covers 3 3", "--slots cpu=8 --slots cpu=9@2026-03-05", [("cpu", 3, 5, 8), ("cpu", 5, 5, 9)]),
        (JOBS + "size 4", "", [("cpu", 1, 9, 4)]),
        (JOBS + "size 4\ncpu size 2", "--slots cpu=8", [("cpu", 1, 9, 8)]),
        (JOBS + "size 4", "--slots cpu=8@2026-03-05", [("cpu", 1, 5, 4), ("cpu", 5, 9, 8)]),
        (JOBS + "cpu size 2", "", [("cpu", 2, 0, 99)]),
        (JOBS + "b either 2", "--slots gpu=2", [("gpu", 1, 9, 2)]),
    ],
)
def test_sizes_are_dated(run, written, text, flags, sizes):
    run(text, flags=flags)
    assert [each[1:] for each in brief(written) if each[0] == "max_slots"] == sizes


def test_a_size_that_cannot_be_applied_in_full_is_said(run, written):
    assert "--slots bog=... was not applied" in run(JOBS, flags="--slots bog=1", status=1)
    assert "the period ends before that" in run(JOBS, flags="--slots cpu=1@2026-04-01", status=1)
    assert "before 2026-03-05 00:00:00Z is not given" in run(JOBS, flags="--slots cpu=1@2026-03-05")


def test_shared_hosts_are_stated_for_the_whole_reach(run, written):
    run(JOBS + "shared")
    assert brief(written)[1:] == [("shares_hosts", "cpu", 1, 9), ("shares_hosts", "gpu", 1, 9)]
    assert [event.attrs["with"] for event in written[1:3]] == ["gpu", "cpu"]


def test_a_size_can_be_corrected_and_is_not_stated_twice(embedded, run):
    for size in (32, 32, 64, 64, 32):
        assert f"cpu: {size} slots, 2026-03-01 00:00:00Z to 2026-03-09" in run(JOBS, flags=f"--slots cpu={size}")
    run("b queued 2\nb killed 4", flags="--slots cpu=32")
    notes = sorted((each for each in stored(embedded) if each.value), key=lambda each: each.attrs["stated_at"])
    assert [each.value for each in notes] == [32, 64, 32]


def test_a_list_of_workers_leaves_a_system_that_the_library_feeds_covered(embedded, run):
    embedded.ingest([Event(system="fed", id="1", state="queued", time=day(1))])
    run(JOBS, flags="--system stated")
    for system in ("fed", "stated", "new"):
        run("w worker 20", flags=f"--system {system}")
    assert [brief(stored(embedded, system))[-1:] for system in ("fed", "stated", "new")] == [
        [],
        [("partial", "*", 20, 20)],
        [("partial", "*", 20, 20)],
    ]


@pytest.mark.parametrize("flags", ["", "--dry-run"])
def test_the_summary_counts_what_no_answer_uses(embedded, run, flags):
    said = run(JOBS + "a queued 10\na running 11\na completed 12\nb queued 2062\nb running 2099\n", flags=flags)
    assert "3 events left out of every answer, as an id such as 'a' runs again" in said
    assert "its `attempt`" in said
    assert "2 events stamped in the future, up to the year 2099" in said
    assert "Period       2026-03-01 00:00:00Z to 2026-03-12 00:00:00Z" in said
    assert "Warning" not in run("c queued 20\nc killed 21", flags=flags)


def poll(polls, began_s, *stated, oldest_s=None, newest_s=None):
    """The notes of a poll that takes 2 s, in seconds, and the watcher as it would be after a restart."""

    def at(seconds):
        return day(1) + timedelta(seconds=seconds)

    reach = None if oldest_s is None else (at(oldest_s), at(newest_s or oldest_s))
    notes = polls.notes("lab", (at(began_s), at(began_s + 2)), reach, stated, {})
    polls.__init__(json.loads(json.dumps(polls.saved)), 30)
    return [
        (
            each.note,
            each.id,
            *((time - day(1)).seconds for time in (each.time, datetime.fromisoformat(each.attrs["until"]))),
        )
        for each in notes
    ]


def test_a_watcher_covers_the_time_between_its_polls_but_not_its_downtime():
    polls, everything = Polls({}, 30), Period(None, None)
    assert poll(polls, 100, everything, oldest_s=10) == [("partial", "*", 10, 102)]
    assert poll(polls, 130, everything, oldest_s=10) == [("covered", "*", 100, 130)]
    assert poll(polls, 160, everything, oldest_s=161) == [("covered", "*", 130, 160), ("partial", "*", 130, 162)]
    assert poll(polls, 500, everything) == [("partial", "*", 500, 502)]
    assert poll(polls, 530, everything) == [("covered", "*", 500, 530)]


def test_a_watcher_that_catches_up_leaves_no_gap():
    polls = Polls({}, 30)
    poll(polls, 100, Period(None, None))
    assert poll(polls, 130) == [("partial", "*", 100, 132)]
    assert poll(polls, 900, Period(polls.covered_until, None)) == [("covered", "*", 100, 900)]


def test_a_pool_is_covered_only_between_two_polls_that_both_saw_it():
    polls, cpu = Polls({}, 30), Period(None, None, "cpu")
    poll(polls, 100)
    assert poll(polls, 130, cpu) == [("partial", "*", 100, 132)]
    assert poll(polls, 160, cpu) == [("covered", "cpu", 130, 160), ("partial", "*", 130, 162)]
