"""What an exception, or the lack of one, says about how a block of work ended."""

from __future__ import annotations

import contextlib
import signal

from lifecycle._base.vocabulary import Outcome
from lifecycle._wire.rejects import clean_text

# By the names of classes, since asyncio, concurrent.futures, multiprocessing and trio each have their own.
_OUTCOMES: dict[str, Outcome] = {
    "TimeoutError": "timeout",
    "TimeoutExpired": "timeout",
    "CancelledError": "cancellation",
    "Cancelled": "cancellation",
    "KeyboardInterrupt": "cancellation",
    "GeneratorExit": "cancellation",
}
STOPPED_FROM_OUTSIDE = frozenset(_OUTCOMES.values())
STOP_SIGNALS = frozenset({signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT})
# SIGKILL is absent: it also comes from a lack of memory, which is a failure.
_SIGNAL_OUTCOMES: dict[int, Outcome] = {
    **dict.fromkeys(STOP_SIGNALS, "cancellation"),
    signal.SIGALRM: "timeout",
    signal.SIGXCPU: "timeout",
}


def outcome_of_status(status: int) -> Outcome:
    """A process's exit status, or as Python gives it, the negated signal that ended the process."""
    return _SIGNAL_OUTCOMES.get(-status, "failure") if status else "success"


def outcome_of(error: BaseException | None) -> Outcome:
    if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
        return "success"
    if isinstance(error, BaseExceptionGroup):
        outcomes = set(map(outcome_of, error.exceptions))
        return next((each for each in ("failure", "timeout", "cancellation") if each in outcomes), "success")
    if type(error).__name__ == "CalledProcessError" and isinstance(status := getattr(error, "returncode", 0), int):
        return outcome_of_status(status or 1)
    return next((_OUTCOMES[kind.__name__] for kind in type(error).__mro__ if kind.__name__ in _OUTCOMES), "failure")


def reason_of(error: BaseException | None) -> str | None:
    if outcome_of(error) == "success":
        return None
    reason = type(error).__name__
    with contextlib.suppress(Exception):
        reason += f": {error}" if str(error) else ""
    return clean_text(reason, 1000)
