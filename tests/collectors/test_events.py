import json

from lifecycle._wire.rejects import to_line
from lifecycle.collectors import Reject, Source
from lifecycle.collectors._events import COLLECTOR

from .helpers import FIXTURES, collect, stages, text_source

SMALL = FIXTURES / "events" / "small.jsonl"


def test_lines_an_array_and_indented_objects_give_the_same_events():
    events, rejects, _ = collect(COLLECTOR, SMALL)
    assert (stages(events), rejects) == ({("build-17", 1): [("queued", 180.25), ("running", 359.75)]}, [])
    objects = [json.loads(line) for line in SMALL.read_bytes().splitlines()]
    for text in (json.dumps(objects), "".join(json.dumps(each, indent=2) for each in objects)):
        assert COLLECTOR.recognise(text_source(text))
        assert collect(COLLECTOR, text_source(text))[0] == events
    assert COLLECTOR.recognise(Source(SMALL))


def test_a_bad_line_keeps_its_bytes_and_place():
    bad = b' {"system":"ci","name":"\xff\r\x00"} '
    events, (reject,), _ = collect(COLLECTOR, text_source(bad + b"\n" + SMALL.read_bytes()))
    assert (len(events), reject.data, reject.origin) == (4, bad, "input, line 1")


def test_a_dumped_reject_is_restored_as_it_was():
    reject = Reject(b"\xff\n", "old.csv, line 9", "unknown state", "lab")
    source = text_source(to_line(reject))
    assert COLLECTOR.recognise(source)
    assert collect(COLLECTOR, source)[1] == [reject]


def test_system_moves_every_line():
    nameless = b'{"time":"2026-03-02T10:00:00Z","id":1,"state":"queued"}\n'
    events, rejects, context = collect(COLLECTOR, SMALL, text_source(nameless + b'{"id":2}\n7\n'), system="copy")
    assert [event.system for event in events] == ["copy"] * 5
    assert [(reject.data, reject.system) for reject in rejects] == [(b'{"id":2}', "copy"), (b"7", "copy")]
    assert context.remarks == ["4 events: moved from the system 'ci' to 'copy'"]
