import gzip
import json
import tracemalloc

import pytest

from lifecycle._base.errors import Unavailable
from lifecycle._base.settings import load_settings
from lifecycle._collect import importing as _importing
from lifecycle._store.journal import JournalledWriter
from lifecycle.collectors import Collector, Source, _events, _swf

from .helpers import FIXTURES

SWF, WIDE, EVENTS = (FIXTURES / name for name in ("swf/small.swf", "csv/wide.csv", "events/small.jsonl"))


def rows(store, sql):
    return [tuple(row.values()) for row in store.query(sql).rows]


def contents(store):
    return [
        rows(store, "SELECT line FROM events ORDER BY line"),
        rows(store, "SELECT system, origin, cause, bytes FROM rejects ORDER BY ALL"),
        rows(store, "SELECT * FROM attempts ORDER BY system, id, attempt"),
    ]


def run(collector, *sources, dry_run=True):
    with _importing.Importer(load_settings(), dry_run=dry_run, slots={}) as importer:
        importer.run(collector, collector.context(tz="UTC"), sources, lambda _: None)
    return importer.summaries[0]


def test_several_formats_at_once_and_again_from_elsewhere(store, quick_cli, tmp_path, monkeypatch):
    packed = tmp_path / "events.gz"
    packed.write_bytes(gzip.compress(EVENTS.read_bytes() + b"not json\n"))
    done = quick_cli("import", SWF, WIDE, packed, "--tz", "Europe/Oslo", "--slots", "gpu=4", status=1)
    assert done.stdout == ""
    for part in ("5 jobs, 15 events", "read in Europe/Oslo, as --tz says", f"{packed}, line 5: Invalid JSON"):
        assert part in done.stderr
    assert done.stderr.endswith("Next: lifecycle report latency --system swf\n")
    assert rows(store, "SELECT system, count() FROM attempts GROUP BY 1 ORDER BY 1") == [
        ("ci", 1),
        ("csv", 4),
        ("swf", 5),
    ]
    before = contents(store)
    assert len(before[1]) == 1
    monkeypatch.chdir(tmp_path)
    quick_cli("import", "events.gz", WIDE, SWF, "--tz", "Europe/Oslo", "--slots", "gpu=4", status=1)
    assert contents(store) == before


@pytest.mark.slow
def test_standard_input_and_the_local_zone(embedded, cli):
    done = cli("import", "--system", "lab", input=gzip.compress(WIDE.read_bytes()), env={"TZ": "Asia/Tokyo"})
    assert "Read standard input as csv" in done.stderr
    assert "read in Asia/Tokyo, the local zone" in done.stderr
    assert rows(embedded, "SELECT system, toString(min(time)) FROM events GROUP BY 1") == [
        ("lab", "2026-03-02 01:00:00.000000")
    ]


def test_a_dry_run_leaves_no_trace(quick_cli, home):
    assert "this dry run stored nothing" in quick_cli("import", "--dry-run", "swf", SWF).stderr
    assert not home.exists()


@pytest.mark.parametrize("route", ["store", pytest.param("kafka", marks=pytest.mark.servers)])
@pytest.mark.slow
def test_a_second_cluster_needs_a_name(route, quick_cli, request):
    if route == "kafka":
        request.getfixturevalue("use_kafka")
    other = SWF.read_text().replace("Model One", "Model Two")
    quick_cli("import", SWF)
    assert "each with its own --system" in quick_cli("import", input=other, status=1).stderr
    quick_cli("import", "--system", "two", input=other)
    quick_cli("import", SWF)


def test_forget_frees_the_name_for_another_cluster(use_kafka, cli, quick_cli):
    quick_cli("import", SWF)
    cli("consume", "--once")
    quick_cli("forget", "--system", "swf", "--yes")
    quick_cli("import", input=SWF.read_text().replace("Model One", "Model Two"))


def test_a_retry_in_a_later_import_is_the_next_attempt(embedded, quick_cli):
    header, first, second, *_ = WIDE.read_text().splitlines()
    for row in (first, second):
        quick_cli("import", "csv", input=f"{header}\n{row}\n")
    assert rows(embedded, "SELECT attempt, seconds FROM attempts ORDER BY 1") == [(1, 660), (2, 420)]


def test_files_that_cannot_be_used_are_named_and_the_rest_is_stored(embedded, quick_cli, tmp_path):
    files = {"empty": b"", "prose": b"Dear reader,\n", "book.xlsx": b"PK\x03\x04..."}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    paths = [tmp_path / name for name in (*files, "absent", ".")]
    lines = quick_cli("import", *paths, EVENTS, status=1).stderr.splitlines()
    reasons = [
        "it is empty",
        "its format was not recognised",
        "it is a zip",
        "it cannot be read: No such",
        "it is a folder",
    ]
    for path, reason in zip(paths, reasons, strict=True):
        assert any(line.startswith(f"Refused {path}: {reason}") for line in lines)
    assert rows(embedded, "SELECT id FROM attempts") == [("build-17",)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--tz", "Mars/Olympus"], "not a time zone"),
        (["--slots", "gpu"], "not POOL=N"),
        (["--slots", "gpu=4@soon"], "--slots: 'soon' is not a time"),
        (["--covers", "2026-03-01"], "is not FROM..TO"),
        (["--covers", "2026-03-02..2026-03-01"], "must begin before it ends"),
        (["--encoding", "hex"], "is not an encoding"),
        (["--system", ""], "system: "),
        (["--kind", "robot"], "--kind: 'robot' is not one of"),
        (["--column", "colour=x"], "--column: 'colour=x' must begin with"),
        (["--start-time", "x"], "--start-time is no option of csv"),
    ],
)
def test_wrong_usage(quick_cli, arguments, message):
    assert message in quick_cli("import", WIDE, *arguments, status=2).stderr


def test_the_summary_names_any_other_encoding(quick_cli):
    def said(encoding, *flags):
        table = "id,name,submitted,ended\n1,сборка,2026-03-02 10:00,2026-03-02 11:00\n"
        return quick_cli("import", "--dry-run", *flags, input=table.encode(encoding)).stderr

    assert "Encoding" not in said("utf-8-sig")
    assert "Encoding     UTF-16\n" in said("utf-16")
    assert "Windows-1252, as in 'ñáîðêà'. If that looks wrong, name the encoding, as in --encoding" in said("cp1251")
    assert "Encoding     CP1251\n" in said("cp1251", "--encoding", "windows-1251")
    assert "some bytes are not ASCII, and were lost, as in '\ufffd" in said("cp1251", "--encoding", "ascii")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("<!DOCTYPE html>\n<title>Sign in</title>", "looks like a web page"),
        ('{"message": "Bad credentials"}', "looks like JSON of another kind"),
        ("Ticket;Eingang;Fertig\nT-1;2026-03-02 10:00;2026-03-02 11:00\n", "--column id=COLUMN"),
        ("T-a,red,2026-03-02 10:00\nT-b,blue,2026-03-02 11:00\n", "a table with no header"),
        ("a" * 100 + "\0" * 157 + "ustar", "a tar archive"),
    ],
)
def test_an_unrecognised_file_is_told_what_it_looks_like(quick_cli, text, advice):
    assert advice in quick_cli("import", "--dry-run", input=text, status=1).stderr


@pytest.mark.parametrize(
    ("data", "succeeds"),
    [
        (b"id,time\n", True),
        (b"; a comment of 2026\n# another\n", True),
        (b'{"total": 0, "jobs": []}', True),
        (b"id,time\nbuild,never\n", False),
        (b"17 4 9\n", False),
        (b'{"jobs": [{"id": 1}]}', False),
    ],
)
def test_finding_nothing_in_a_file_that_has_rows_is_no_success(data, succeeds):
    def read(sources, context):
        return context.convert(sources[0].json("jobs") if data[:1] == b"{" else sources[0].lines(), lambda _: ())

    summary = run(Collector(name="blind", summary="", read=read), Source("a", data=data))
    assert summary.succeeded == succeeds
    assert ("it has rows, but none gave an event" in "".join(summary.lines(None))) != succeeds


@pytest.mark.parametrize(("cells", "succeeds"), [(b"1\nx\n", True), (b"1\n2\nx\ny\n", True), (b"1\nx\ny\n", False)])
def test_a_column_that_is_mostly_odd_is_no_success(cells, succeeds):
    def read(sources, context):
        for line in sources[0].lines():
            slots = context.cell("Slots", context.whole_number, line.value)
            yield context.event(line, id=line.number, time="2026-03-02T10:00:00Z", state="queued", slots=slots)

    summary = run(Collector(name="odd", summary="", read=read), Source("a", data=cells))
    assert (summary.events, summary.succeeded) == (cells.count(b"\n"), succeeds)
    assert "Slots could not be read" in "".join(summary.lines(None))


def test_records_in_which_no_job_ends_are_warned_of(quick_cli):
    def said(state):
        return quick_cli("import", "--dry-run", input=f"id,state,time\n1,{state},2026-03-02T10:00Z\n").stderr

    assert "No job ends in these records" in said("running")
    assert "Warning" not in said("failed")


def test_help(quick_cli):
    assert "Logs in the Standard Workload Format" in quick_cli("import", "--help").stdout
    text = quick_cli("import", "swf", "--help").stdout
    assert all(part in text for part in ("--start-time TIME", "--dry-run", "Cannot show"))
    assert "cannot be watched" in quick_cli("watch", "swf", status=2).stderr


def test_a_bug_in_a_collector_names_the_file_and_spares_the_others():
    def read(sources, context):
        for line in sources[0].lines():
            yield context.event(line, id=1 // int(line.value), time="2026-03-02T10:00:00Z", state="queued")

    summary = run(Collector(name="odd", summary="", read=read), Source("a", data=b"1\n0\n"), Source("b", data=b"-1\n"))
    ((name, reason),) = summary.context.refusals
    assert (name, summary.events) == ("a", 2)
    assert reason.startswith("near line 2: the collector odd failed, which is a bug in it: ZeroDivisionError")


def test_a_sink_that_fails_is_not_blamed_on_the_file(monkeypatch):
    def write(self, items):
        raise Unavailable("the store is down")

    monkeypatch.setattr(_importing, "BATCH_ITEMS", 2)
    monkeypatch.setattr(JournalledWriter, "write", write)
    with pytest.raises(Unavailable):
        run(_swf.COLLECTOR, Source(SWF), dry_run=False)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    def peak_bytes(jobs):
        event = {"time": "2026-03-02T10:00:00Z", "system": "ci", "state": "queued"}
        path = tmp_path / "events"
        # Long ids, since pydantic keeps a fixed number of short texts, which only the larger file would fill.
        path.write_text("".join(json.dumps(event | {"id": f"{id // 2:070}"}) + "\n" for id in range(2 * jobs)))
        tracemalloc.start()
        summary = run(_events.COLLECTOR, Source(path))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert f"{jobs:,} job" in "".join(summary.lines(None))
        return peak

    monkeypatch.setattr(_importing, "BATCH_ITEMS", 999)
    peak_bytes(1)  # loads the libraries
    assert peak_bytes(15_000) < 1.5 * peak_bytes(1_500)
