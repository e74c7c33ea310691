"""The one retry policy: pauses that double up to a limit, and are never shorter than the other side asked for.

An error asks for a pause through its attribute `retry_after_s`. All waiting goes through `clock`, which tests replace.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

import tenacity

from .errors import LifecycleError
from .text import duration

logger = logging.getLogger("lifecycle")

_T = TypeVar("_T")
_LONGEST_ASKED_S = 3600.0


class Clock:
    def now(self) -> float:
        return time.monotonic()

    def wait(self, seconds: float, stop: threading.Event | None = None) -> bool:
        """Returns whether `stop` is set, which ends the wait."""
        return (stop or threading.Event()).wait(seconds)


clock = Clock()


class Backoff:
    """The pauses of a loop that has other work to do between its tries."""

    def __init__(self, first_s: float = 0.5, longest_s: float = 10.0) -> None:
        self._doubling = tenacity.wait_exponential(first_s, max(first_s, longest_s))
        self._tries = tenacity.RetryCallState(tenacity.Retrying(), None, (), {})
        self.failures = 0
        """How many tries in a row have failed. While none has, `pause_s` and `retry_at` are 0."""
        self.pause_s = self.retry_at = 0.0

    def failed(self, error: BaseException | None = None) -> float:
        """Returns the pause before the next try."""
        self._tries.attempt_number = self.failures = self.failures + 1
        self.pause_s = max(self._doubling(self._tries), min(getattr(error, "retry_after_s", 0), _LONGEST_ASKED_S))
        self.retry_at = clock.now() + self.pause_s
        return self.pause_s

    def worked(self) -> None:
        self.failures, self.pause_s, self.retry_at = 0, 0.0, 0.0


class Outage(Backoff):
    """A backoff that logs when the failures begin and when they end. `meanwhile` says what becomes of the events."""

    def __init__(self, meanwhile: str, catch: type[Exception] = LifecycleError, longest_s: float = 10.0) -> None:
        super().__init__(longest_s=longest_s)
        self._meanwhile, self._catch = meanwhile, catch
        self._began_at = 0.0

    def attempt(self, work: Callable[[], object]) -> bool:
        """One try. Returns whether the work succeeded."""
        try:
            work()
        except (self._catch, OSError) as error:
            if not self.failures:
                self._began_at = clock.now()
                logger.warning("%s; trying again, and %s", error, self._meanwhile)
            self.failed(error)
            return False
        if self.failures:
            logger.info("working again after %s", duration(clock.now() - self._began_at))
        self.worked()
        return True


def retry(
    work: Callable[[], _T],
    *,
    when: Callable[[BaseException], bool],
    within_s: float,
    first_s: float = 0.5,
    longest_s: float = 10.0,
) -> _T:
    """The result of `work`, tried again `when` its error may pass. After `within_s`, the last error is raised."""
    backoff, give_up_at = Backoff(first_s, longest_s), clock.now() + within_s
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(when),
        wait=lambda tried: backoff.failed(tried.outcome.exception() if tried.outcome else None),
        stop=lambda _: backoff.retry_at > give_up_at,
        sleep=clock.wait,  # type: ignore[arg-type]
        reraise=True,
    )(work)
