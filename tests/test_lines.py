"""Writing and reading lines without an Event, against the model."""

import enum
import json
import os
import random
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import astuple

from lifecycle._base.vocabulary import MAX_EVENT_BYTES
from lifecycle._wire.lines import compact, fact_of, item_of, line_of
from lifecycle._wire.rejects import from_line
from lifecycle.events import Event, InvalidEvent, RunsAs, parse_event
from lifecycle.fold import _Fact
from tests.support import START

NO_FIELDS = ("atempt", "line", "rank", "place", "stage", "entity")
BASE = {"time": "2026-03-02T10:03:00Z", "system": "ci", "id": "build-17", "state": "running"}
TIMES = [
    f"{day}{clock}"
    for day in ("2026-03-02", "2026-02-30", "1970-06-01", "1971-01-01", "1980-01-01", "2099-12-31", "2100-01-01")
    for clock in ("T10:03:00Z", "T10:03:00.25Z", "T23:59:59.9999999Z", "T24:00:00Z", "T10:03:60Z", "T10:03:00Z\n")
] + ["2026-03-02T10:03:00", "2026-03-02t10:03:00z", "2026-03-02T10:03:00+01:00", "2026-03-02", 1772445780]
VALUES = [None, "", "x", 'é\n"', "a\0", "\ud800", "x" * 5000, 0, 1, -1, 2, 3.0, 2.5, 1e300, 2**70, True, "2", "true"]
VALUES += [[], [1, "b"], {}, {"z": True, "a": 1}, {1: []}, {"system": "s", "id": 1}]
VALUES += [{"id": 1, "attempt": 2, "system": 3}, "queued", "stopped", "pool", "worker", "loop", "success", "close-lost"]
VALUES += [BASE["time"]]


def agrees(line):
    """Whether `fact_of` takes the line. If it does, it must mean what the model does."""
    if (fact := fact_of(line)) is None:
        return False
    event = parse_event(line)
    assert astuple(fact) == astuple(_Fact.of(event, event.canonical())), line
    assert astuple(fact_of(fact.line, is_canonical=True)) == astuple(fact), line
    return True


def test_it_takes_only_what_the_model_does_and_means_the_same():
    single = [(name, value) for name in [*Event.model_fields, *NO_FIELDS] for value in VALUES]
    single += [("time", time) for time in TIMES]
    taken = [(name, value) for name, value in single if agrees(json.dumps(BASE | {name: value}).encode())]
    assert {name for name, _ in taken} == set(Event.model_fields)

    rng, mixed = random.Random(1), 0
    for _ in range(2000):
        fields = list((BASE | dict(rng.sample(taken, 8))).items())
        rng.shuffle(fields)
        mixed += agrees(json.dumps(dict(fields), ensure_ascii=rng.random() < 0.5).encode())
    assert mixed > 1500


def test_a_field_given_twice_is_read_as_the_model_reads_it():
    assert agrees(b'{"id":"first","attempt":3,' + json.dumps(BASE | {"attempt": 2}).encode()[1:])


@pytest.mark.parametrize("missing", BASE)
def test_it_takes_no_line_without_a_required_field(missing):
    assert not agrees(json.dumps({name: value for name, value in BASE.items() if name != missing}).encode())


def test_a_deeply_nested_value_is_left_to_the_model_which_rejects_it():
    for name in [*Event.model_fields, *NO_FIELDS]:
        line = json.dumps(BASE).encode()[:-1] + b',"%s":%s}' % (name.encode(), b"[" * 100_000)
        assert fact_of(line) is None
        assert from_line(line, "here").data == line


def test_it_takes_no_line_that_its_defaults_would_make_too_large():
    line = json.dumps(BASE | {"needs": ["x" * 1000] * 990, "reason": ""}, separators=",:").encode()
    line = line.replace(b'""', b'"' + b"x" * (MAX_EVENT_BYTES - len(line)) + b'"')
    event = parse_event(line)
    with pytest.raises(InvalidEvent, match="larger than"):
        event.canonical()
    assert fact_of(line) is None


def test_a_written_line_is_refused_for_the_same_cause_as_the_event_or_means_the_same():
    def result(read, fields):
        try:
            return read(fields)
        except InvalidEvent as error:
            return str(error)

    results = []
    for base in (BASE, BASE | {"kind": "pool", "state": None, "note": "max_slots", "value": 1}):
        for name in [*Event.model_fields, *NO_FIELDS]:
            for value in [*VALUES, *TIMES[:7], START]:
                fields = base | {name: value}
                results.append(result(parse_event, fields))
                assert result(lambda fields: parse_event(line_of(fields)), fields) == results[-1], (name, value)
    assert sum(isinstance(each, Event) for each in results) > 300


def test_a_line_that_its_defaults_would_make_too_large_is_not_written():
    fields = BASE | {"needs": ["x" * 1000] * 990, "reason": ""}
    fields["reason"] = "x" * (MAX_EVENT_BYTES - len(json.dumps(fields, separators=",:")))
    with pytest.raises(InvalidEvent, match="larger than"):
        line_of(fields)


class Word(enum.StrEnum):
    QUEUED = "queued"


class Number(enum.IntEnum):
    ONE = 1


class Text(str):
    pass


class Moment(datetime):
    pass


def near(*limits):
    return st.sampled_from([limit + step for limit in limits for step in (-1, 0, 1)])


def rarely(odd, usual):
    return st.integers(0, 11).flatmap(lambda die: odd if die == 11 else usual)


texts = rarely(
    st.text(st.sampled_from('\0\ud800\\u0"\x7f\u2028'), max_size=6) | near(1024, 4096).map("é".__mul__),
    st.text(st.characters(min_codepoint=1, codec="utf-8"), min_size=1, max_size=5),
)
numbers = rarely(near(0, 2**31, 2**53, -(2**53), 2**63, -(2**63), 2**64) | st.floats(), st.integers(1, 9))
zones = [UTC, timezone(timedelta(0), "Z"), timezone(timedelta(hours=-9, seconds=1)), ZoneInfo("Europe/Oslo")]
limits = [datetime(year, 1, 1, tzinfo=UTC) - timedelta(microseconds=us) for year in (1971, 2100) for us in (0, 1)]
times = rarely(
    st.datetimes(timezones=st.sampled_from([None, *zones])) | st.sampled_from(limits),
    st.builds(
        datetime.fromtimestamp,
        st.integers(10**9, 4 * 10**9) | st.floats(1e9, 4e9),
        st.sampled_from(zones),
    ),
)
spelt_times = times.map(datetime.isoformat) | st.builds(
    "{}{}{}{}{}".format,
    rarely(st.sampled_from(["2026-02-30", "1970-12-31", "2099-12-31", "20260302"]), st.just("2026-03-02")),
    rarely(st.sampled_from("t _"), st.just("T")),
    rarely(st.sampled_from(["24:00:00", "23:59:60", "10:03"]), st.just("23:59:59")),
    st.text("059", max_size=9).map(lambda digits: digits and f".{digits}"),
    rarely(st.sampled_from(["z", "", "+0100", "+01", "-00:00", "-23:59", "+24:00", "+00:60", "Z\n"]), st.just("Z")),
)
not_json = [Word.QUEUED, Number.ONE, Text("queued"), b"queued", {"a"}, RunsAs(system="s", id="i"), [Text("a")]]
not_json += [Moment(2026, 3, 2, tzinfo=UTC), {Text("a"): Word.QUEUED}, START.date()]


@st.composite
def pairs(draw, times, odd):
    """Names and values, of which most are valid. A name may come twice."""
    own = {
        "approximate": st.booleans(),
        "attrs": st.dictionaries(texts, rarely(numbers | st.booleans(), texts), max_size=4),
        "kind": st.sampled_from(["job", "worker", "loop", "pool"]),
        "needs": st.lists(texts, max_size=3),
        "note": st.sampled_from(["max_slots", "time_unknown", ""]),
        "outcome": st.just("failure"),
        "state": st.sampled_from(["running", "completed", "stopped", None]),
        "v": st.just(1),
    }
    own |= dict.fromkeys(["attempt", "seq", "slots", "value"], numbers) | dict.fromkeys(["time", "deadline"], times)
    names = ["system", "id", "time", "state", *draw(st.lists(st.sampled_from(list(Event.model_fields)), max_size=5))]
    drawn = [(name, draw(own.get(name, texts))) for name in names]
    drawn += draw(rarely(st.lists(st.tuples(st.sampled_from(names), st.sampled_from(odd)), max_size=1), st.just([])))
    return draw(st.permutations(drawn))


examples = settings(max_examples=int(os.environ.get("LIFECYCLE_TEST_EXAMPLES", "10")) * 30, deadline=None)


def outcome(read, data):
    try:
        item = read(data)
    except InvalidEvent as error:
        return str(error)
    return astuple(item) if isinstance(item, _Fact) else item


@pytest.mark.slow
@examples
@given(pairs(spelt_times, VALUES), st.booleans(), st.sampled_from([",", " ,\t"]))
def test_any_line_is_left_to_the_model_or_read_as_it_reads_it(fields, only_ascii, comma):
    parts = (f'"{name}":{json.dumps(value, ensure_ascii=only_ascii)}' for name, value in fields)
    line = f"{{{comma.join(parts)}}}".encode(errors="surrogatepass")
    agrees(line)
    if isinstance(event := outcome(parse_event, line), Event):
        agrees(event.canonical())


@pytest.mark.slow
@examples
@given(pairs(rarely(spelt_times, times), VALUES + not_json).map(dict))
def test_any_fields_give_the_models_line_or_its_message(fields):
    line = outcome(lambda fields: parse_event(fields).canonical(), fields)
    assert outcome(lambda fields: parse_event(line_of(fields)).canonical(), fields) == line
    assert outcome(item_of, fields) == outcome(lambda fields: compact(parse_event(fields)), fields)


def test_odd_values_give_the_models_item_or_its_message():
    for name in [*Event.model_fields, *NO_FIELDS]:
        for value in [*VALUES, *not_json, *limits]:
            fields = BASE | {"time": START, name: value}
            assert outcome(item_of, fields) == outcome(lambda it: compact(parse_event(it)), fields), (name, value)


def test_plain_fields_need_no_model(monkeypatch):
    fields = dict.fromkeys(Event.model_fields, "é") | {"time": START, "deadline": START, "runs_as": None}
    fields |= {"approximate": True, "attrs": {"b": "", "a": ""}, "kind": "job", "needs": ["a"], "outcome": "skip"}
    fields |= {"state": "queued"} | dict.fromkeys(["attempt", "seq", "slots", "v", "value"], 1)
    line = parse_event(fields).canonical()
    monkeypatch.delattr("lifecycle._wire.lines.parse_event")
    assert item_of(fields).line == fact_of(line_of(fields)).line == line


def test_every_character_is_written_as_the_model_writes_it():
    for first in range(1, 0x110000, 60_000):
        codes = (code for code in range(first, min(first + 60_000, 0x110000)) if not 0xD800 <= code < 0xE000)
        assert agrees(json.dumps(BASE | {"reason": "".join(map(chr, codes))}).encode())
