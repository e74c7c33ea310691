import csv
import io
import json

import pytest

from lifecycle._ask.lookup import Ambiguous, find_entity, search
from lifecycle._ask.timeline import load_timeline
from lifecycle._ask.why import CAUSES
from lifecycle._base.errors import NotFound
from lifecycle._base.vocabulary import STATES
from lifecycle._present.colours import CAUSE_COLOURS, STAGE_COLOURS
from lifecycle._present.timeline import timeline_lines
from lifecycle.events import parse_event
from lifecycle.ids import trace_id
from tests.support import at, event
from tests.why.test_why import HOSTILE, job, worker

RETRIED = [
    event(0, "model", "queued", pool="hpc", runs_as={"system": "slurm", "id": "5"}),
    event(200, "model", "running"),
    event(300, "model", note="checkpoint", value=3),
    event(400, "model", "killed", reason="by the user"),
    event(200, "5", "running", system="slurm", host="n1"),
    event(400, "5", "killing", system="slurm", step="COMPLETING"),
    event(800, "5", "killed", system="slurm", approximate=True),
    event(600, "model", "running", attempt=2, runs_as={"system": "slurm", "id": "6"}),
]


def test_all_attempts_share_one_axis(store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    store.ingest(RETRIED)
    lines = [line.plain for line in timeline_lines(load_timeline(store, "model", now=at(1200)))]
    assert lines == [
        "job model of ci",
        "  pool     hpc",
        f"  trace    {trace_id('ci', 'model')}",
        "",
        "attempt 1: killed (cancellation) after 6m 40s: by the user",
        "  queued                   00:00:00      3m 20s  █████",
        "  running                  00:03:20      3m 20s       █████",
        "  note checkpoint = 3      00:05:00                     •",
        "  killed                   00:06:40                        •",
        "  runs as job 5 of slurm, attempt 1: killed (cancellation) after at least 10m, on n1",
        "    running                00:03:20      3m 20s       █████",
        "    killing: COMPLETING    00:06:40      6m 40s            █████████",
        "    killed, then or later  00:13:20                                 •",
        "    flag no_start: its beginning was not seen, so its wait is unknown",
        "",
        "attempt 2: still running after 10m",
        "  running                  00:10:00  10m so far                ███████████████>",
        "  flag no_start: its beginning was not seen, so its wait is unknown",
        "  runs as job 6 of slurm, of which nothing is known yet",
        "from 2026-03-02 00:00:00Z                        |0.......................20m|",
    ]


def test_the_formats_agree_with_the_tables(store, quick_cli):
    store.ingest(RETRIED)
    stages = store.query(
        "SELECT attempt, stage, seconds FROM stages WHERE id = 'model' ORDER BY attempt, position"
    ).rows
    expected = [tuple(row.values()) for row in stages]

    attempts = json.loads(quick_cli("show", "model", "--format", "json").stdout)
    assert set(attempts[0]) == {*store.query("SELECT * FROM attempts").columns, "stages", "notes", "carriers"}
    assert [(one["attempt"], row["stage"], row["seconds"]) for one in attempts for row in one["stages"]] == expected
    assert [[carrier["id"] for carrier in one["carriers"]] for one in attempts] == [["5"], []]

    rows = csv.DictReader(io.StringIO(quick_cli("show", "model", "--format", "csv").stdout))
    assert [(int(row["attempt"]), row["stage"], float(row["seconds"] or 0) or None) for row in rows] == expected
    assert "| queued |" in quick_cli("show", "model", "--format", "markdown").stdout

    events = json.loads(quick_cli("show", "model", "--events", "--format", "json").stdout)
    assert [parse_event(one) for one in events] == [one for one in RETRIED if one.id == "model"]
    assert "runs_as.id=5" in quick_cli("show", "model", "--events").stdout


@pytest.mark.slow
def test_every_kind_shows(embedded, quick_cli):
    embedded.ingest([
        *worker("vm", requested=0, stopped=60, running=190), event(0, "nic", "running", kind="resource", parent="vm"),
        event(0, "pass", "running", kind="loop"), event(0, "linux", kind="pool", note="max_slots", value=600),
        event(0, "only-end", "completed"), event(0, "only-note", note="hello"),
    ])  # fmt: skip
    shown = {"vm": "down", "nic": "vm", "pass": "running", "linux": "600", "only-end": "completed"}
    for id, word in (shown | {"only-note": "hello"}).items():
        assert word in quick_cli("show", id).stdout
        assert word in quick_cli("show", id, "--format", "json").stdout


def test_an_entity_with_only_future_events_says_so(embedded, quick_cli):
    embedded.ingest([event(2e9, "future", "queued")])
    assert "stamped in the future" in quick_cli("show", "future").stderr
    for format_ in ("table", "json"):
        assert "queued" in quick_cli("show", "future", "--events", "--format", format_).stdout


def test_a_flood_of_notes_is_cut_and_says_so(embedded, quick_cli):
    embedded.ingest([*job("j", 0), *(event(n, "j", note="heartbeat", value=n) for n in range(100))])
    text = quick_cli("show", "j").stdout
    assert (text.count("heartbeat"), "heartbeat = 99" in text, "70 earlier notes" in text) == (30, True, True)


def test_hostile_text_stays_text(store, quick_cli):
    texts = dict.fromkeys(["name", "pool", "host", "step", "reason", "system", "group_id", "note"], HOSTILE)
    runs_as = {"system": HOSTILE, "id": HOSTILE}
    store.ingest([event(0, HOSTILE, "queued", attrs={HOSTILE: HOSTILE}, runs_as=runs_as, needs=[HOSTILE], **texts)])
    for flags in ([], ["--events"], ["--format", "csv"]):
        text = quick_cli("show", HOSTILE, *flags).stdout
        assert "[red]%s\\x1b[2J" in text
        assert "\x1b" not in text
    assert [row["id"] for row in search(store, HOSTILE[:-1]).rows] == [HOSTILE]
    for id in (HOSTILE[1:], "\udcff", "", "x" * 200_000):
        assert "\x1b" not in quick_cli("show", id, status=1).stderr


def test_finding_an_entity(store):
    with pytest.raises(NotFound, match="no events yet"):
        find_entity(store, "17")
    store.ingest([
        *job("17", 0), *worker("17", running=0), *job("Build-17", 0, name="compile"), *job("build-170", 5),
        *job("both", 0), *job("both", 0, system="other"),
        *worker("vm", running=0), event(0, "vm", "running", kind="resource"),
    ])  # fmt: skip
    assert find_entity(store, "17") == ("ci", "job", "17")
    assert find_entity(store, "17", kind="worker") == ("ci", "worker", "17")
    assert find_entity(store, "both", "other") == ("other", "job", "both")
    with pytest.raises(Ambiguous, match="`system`") as raised:
        find_entity(store, "both")
    assert raised.value.candidates == [("ci", "job", "both"), ("other", "job", "both")]
    with pytest.raises(Ambiguous, match="`kind`"):
        find_entity(store, "vm")
    for arguments, message in (
        (["build-17"], r"Did you mean: Build-17, build-170\?"),
        (["compile"], r"Did you mean: Build-17\?"),
        (["zzzzzz"], "or one like it"),
        (["Build-17", "other"], "There is: job Build-17 of ci"),
        (["vm", None, "job"], "There is: resource vm of ci, worker vm of ci"),
        (["x", "cj"], "The systems are: ci, other"),
    ):
        with pytest.raises(NotFound, match=message):
            find_entity(store, *arguments)
    assert [row["id"] for row in search(store, "17", kind="job").rows] == ["17", "build-170", "Build-17"]
    assert [row["system"] for row in search(store, "both", "other").rows] == ["other"]
    assert search(store, " ").rows == []


def test_every_stage_and_cause_has_a_colour_of_its_own():
    for states in STATES.values():
        stages = {meaning.stage for meaning in states.values()} - {None}
        assert len({STAGE_COLOURS[stage] for stage in stages}) == len(stages)
    assert len({CAUSE_COLOURS[cause] for cause in CAUSES}) == len(CAUSES)


def test_show_why_and_check_read_and_show_times_in_a_zone(embedded, quick_cli):
    embedded.ingest([event(-60, "j", "queued", pool="p"), event(7200, "j", "running")])
    # In Tokyo that is 01:00 UTC, and the job came at 08:59 of the same day.
    then = "--at", "2026-03-02 10:00", "--tz", "Asia/Tokyo"
    shown = quick_cli("show", "j", *then).stdout
    assert "still queued after 1h 1m" in shown
    assert ["queued", "08:59:00"] in [line.split()[:2] for line in shown.splitlines()]
    assert "from 2026-03-02 08:59:00+09:00" in shown
    assert "1h 1m" in quick_cli("why", "j", *then).stdout
    assert "the oldest for 1h 1m" in quick_cli("check", "--only", "pending", "--pending", "0", *then, status=1).stdout
    assert (
        json.loads(quick_cli("show", "j", *then, "--format", "json").stdout)[0]["start_time"] == "2026-03-01T23:59:00Z"
    )
    assert "not a time zone" in quick_cli("why", "j", "--tz", "Tokyo", status=2).stderr
    assert "from 2026-03-01 23:59:00Z" in quick_cli("show", "j").stdout
