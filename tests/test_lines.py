"""Writing and reading lines without an Event, against the model."""

import json
import random
from dataclasses import astuple

import pytest

from lifecycle._base.vocabulary import MAX_EVENT_BYTES
from lifecycle._wire.lines import fact_of, line_of
from lifecycle.events import Event, InvalidEvent, parse_event
from lifecycle.fold import _Fact
from tests.support import START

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
    single = [(name, value) for name in [*Event.model_fields, "atempt"] for value in VALUES]
    single += [("time", time) for time in TIMES]
    taken = [(name, value) for name, value in single if agrees(json.dumps(BASE | {name: value}).encode())]
    assert {name for name, _ in taken} == set(Event.model_fields)
    assert [value for name, value in taken if name == "note"] == [None]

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
        for name in [*Event.model_fields, "atempt"]:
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
