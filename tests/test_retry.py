import logging

import pytest

from lifecycle._base.errors import Unavailable
from lifecycle._base.retry import Backoff, Outage, retry
from tests.clock import skip_waits


class Busy(Exception):
    retry_after_s = 30


def failing(*errors):
    left = list(errors)

    def work():
        if left:
            raise left.pop(0)
        return "done"

    return work


def test_pauses_double_up_to_the_limit_and_start_over_after_a_success():
    backoff = Backoff(1, 5)
    assert [backoff.failed() for _ in range(2000)] == [1, 2, 4] + [5] * 1997
    backoff.worked()
    assert (backoff.pause_s, backoff.retry_at, backoff.failed()) == (0, 0, 1)


def test_a_pause_that_was_asked_for_is_kept_even_above_the_limit():
    assert Backoff(1, 5).failed(Busy()) == 30


def test_retry_gives_the_result_or_the_last_error(monkeypatch):
    waits = skip_waits(monkeypatch)
    passing = {"when": lambda error: isinstance(error, Unavailable), "within_s": 5}
    assert retry(failing(Unavailable(), Unavailable()), **passing) == "done"
    assert waits == [0.5, 1]
    with pytest.raises(Unavailable, match="3"):
        retry(failing(*map(Unavailable, range(9))), **passing)
    with pytest.raises(KeyError):
        retry(failing(KeyError()), **passing)
    assert waits == [0.5, 1, 0.5, 1, 2]


def test_an_outage_is_logged_once_and_so_is_its_end(caplog):
    caplog.set_level(logging.INFO, "lifecycle")
    outage, work = Outage("events wait"), failing(Unavailable("down"), OSError("full"))
    assert [outage.attempt(work) for _ in range(4)] == [False, False, True, True]
    assert [message.split(" after")[0] for message in caplog.messages] == [
        "down; trying again, and events wait",
        "working again",
    ]
