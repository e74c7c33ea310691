import json
from datetime import datetime
from importlib import resources

import jsonschema
import pytest

from lifecycle import Event, InvalidEvent, span_id, trace_id
from lifecycle._wire.rejects import Reject, from_line, to_line
from lifecycle._wire.schema import event_schema
from lifecycle.events import parse_event

BASE = {"time": "2026-03-02T10:03:00Z", "system": "ci", "id": "build-17", "state": "queued"}
SCHEMA = json.loads(resources.files("lifecycle.schemas").joinpath("event.schema.json").read_text())


def line(**changes):
    return json.dumps({name: value for name, value in (BASE | changes).items() if value is not ...})


def test_the_canonical_form_has_sorted_keys_utc_and_defaults():
    given = line(
        time="2026-03-02t11:03:00.2500009+01:00",
        id=17,
        attrs={"z": True, "é": 1.5, "a": 2},
        needs=[16, "x"],
        runs_as={"system": "slurm", "id": 5},
        deadline="2026-03-02 12:00:00-00:30",
        reason=None,
        value=3.0,
    )
    assert parse_event(given).canonical().decode() == (
        '{"approximate":false,"attempt":1,"attrs":{"a":"2","z":"true","é":"1.5"},"deadline":"2026-03-02T12:30:00Z",'
        '"id":"17","kind":"job","needs":["16","x"],"runs_as":{"id":"5","system":"slurm"},"seq":0,"state":"queued",'
        '"system":"ci","time":"2026-03-02T10:03:00.250000Z","v":1,"value":3}'
    )
    jsonschema.validate(json.loads(given), SCHEMA)


def test_every_field_stands_in_alphabetical_order():
    assert list(Event.model_fields) == sorted(Event.model_fields)


def test_stating_a_default_gives_the_same_event():
    spelt_out = parse_event(line(v=1, kind="job", attempt=1, seq=0, approximate=False, pool=None))
    assert {spelt_out} == {parse_event(line())}
    assert spelt_out.canonical() == parse_event(line()).canonical()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"atempt": 2}, "atempt: unknown field"),
        ({"v": 2}, "v: should be 1"),
        ({"id": ...}, "id: missing"),
        ({"id": ""}, "id: String should have at least 1"),
        ({"id": True}, "id: should be a valid string"),
        ({"id": "a\0b"}, "id: holds a NUL"),
        ({"id": "x" * 1025}, "id: String should have at most 1024"),
        ({"state": ...}, "needs a state or a note"),
        ({"state": "done"}, "state: should be 'blocked'"),
        ({"state": "stopped"}, "a job cannot be stopped"),
        ({"kind": "pool"}, "a pool cannot be queued"),
        ({"kind": "pool", "state": ..., "note": "max_slots"}, "max_slots needs a value"),
        ({"attempt": 0}, "attempt: should be greater"),
        ({"slots": -1}, "slots: should be greater"),
        ({"outcome": "ok"}, "outcome: should be 'success'"),
        ({"time": 1772445780}, "time: must be an RFC 3339 time"),
        ({"needs": "abc"}, "needs: should be a valid array"),
        ({"needs": list(range(20_001))}, "needs: Tuple should have at most 20000"),
        ({"attrs": {"a": {"b": 1}}}, "attrs.a: should be a valid string"),
        ({"attrs": dict.fromkeys(map(str, range(257)), "")}, "attrs: Dictionary should have at most 256"),
        ({"reason": "x" * 65_537}, "reason: String should have at most 65536"),
        ({"runs_as": {"id": "5"}}, "runs_as.system: missing"),
    ],
)
def test_the_model_and_the_schema_refuse_the_same(changes, cause):
    with pytest.raises(InvalidEvent, match=cause):
        parse_event(line(**changes))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(line(**changes)), SCHEMA)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (line(time="2026-03-02T10:03:00"), "with an offset"),
        (line(time="2026-03-02"), "with an offset"),
        (line(time="1772445780"), "with an offset"),
        (line(time="2026-02-30T10:03:00Z"), "day"),
        (line(time="1970-01-01T00:00:00Z"), "1971 to 2099"),
        (line(time="2106-02-07T06:28:14Z"), "1971 to 2099"),
        (line(time="0001-01-01T00:00:00+14:00"), "1971 to 2099"),
        (line(name="\ud800"), "Invalid JSON"),
        (line(value=float("nan")), "value"),
        (line(needs=["x" * 1000] * 1000), "larger than the limit"),
        (b'{"time":"\xff"}', "Invalid JSON"),
        ("[" * 100_000, "recursion limit"),
        ("[]", "should be an object"),
        (BASE | {"time": datetime(2026, 3, 2)}, "no time zone"),  # noqa: DTZ001
        (BASE | {"name": "\ud800"}, "name"),
    ],
    ids=range(15),
)
def test_bad_input_names_its_cause(data, cause):
    with pytest.raises(InvalidEvent, match=cause):
        parse_event(data)


def test_a_job_may_need_ten_thousand_others():
    assert len(parse_event(parse_event(line(needs=[f"{n:080}" for n in range(10_000)])).canonical()).needs) == 10_000


def test_the_stored_schema_is_current():
    assert event_schema() == SCHEMA, "run: python -m lifecycle._wire.schema > schemas/event.schema.json"


def test_a_reject_survives_its_line():
    reject = Reject(b"\xff\n\0", "jobs.csv, line 3", "no such state", "ci")
    assert b"\n" not in to_line(reject)
    assert from_line(to_line(reject), "elsewhere") == reject


def test_ids_follow_the_published_recipe():
    from hashlib import sha256

    assert trace_id("ci", 17) == sha256(b"ci\x00job\x0017").hexdigest()[:32]
    assert span_id("ci", "é", kind="worker", attempt=2) == sha256("ci\0worker\0é\0002".encode()).hexdigest()[:16]
    assert span_id("ci", "j", stage="queued") == sha256(b"ci\x00job\x00j\x001\x00queued\x001").hexdigest()[:16]
    step = span_id("ci", "j", stage="queued", entry=2, step="S", step_entry=3)
    assert step == sha256(b"ci\x00job\x00j\x001\x00queued\x002\x00S\x003").hexdigest()[:16]
