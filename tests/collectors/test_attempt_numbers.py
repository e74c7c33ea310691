from datetime import UTC, datetime

from lifecycle.collectors import AttemptNumbers, Context
from lifecycle.events import Event

START_S = 1_772_445_600


def event(state, after_s, **fields):
    return Event(system="ci", id="1", state=state, time=datetime.fromtimestamp(START_S + after_s, UTC), **fields)


def test_new_tries_are_numbered_around_the_stored_ones():
    context = Context("ci", tz="UTC")
    stored = [event("queued", 100, attempt=2), event("completed", 150, attempt=2, outcome="failure")]
    numbers = AttemptNumbers(context, stored)
    (known,) = numbers.known
    assert (known.number, known.submitted_s, known.end_s, known.outcome) == (2, START_S + 100, START_S + 150, "failure")

    assert numbers.add(START_S).number == 1
    assert numbers.add(START_S + 200).number == 3
    assert numbers.add(START_S + 300, least=7).number == 7
    assert context.remarks == []
    assert numbers.add(START_S + 50).number == 8
    assert "1 attempt: numbered after a later attempt" in context.remarks[0]
