"""What an exception, or the lack of one, says about how a block of work ended."""

from __future__ import annotations

import contextlib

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


def outcome_of(error: BaseException | None) -> Outcome:
    if error is None or (isinstance(error, SystemExit) and not error.code):
        return "success"
    if isinstance(error, BaseExceptionGroup):
        outcomes = set(map(outcome_of, error.exceptions))
        return next((each for each in ("failure", "timeout", "cancellation") if each in outcomes), "success")
    return next((_OUTCOMES[kind.__name__] for kind in type(error).__mro__ if kind.__name__ in _OUTCOMES), "failure")


def reason_of(error: BaseException | None) -> str | None:
    if outcome_of(error) == "success":
        return None
    reason = type(error).__name__
    with contextlib.suppress(Exception):
        reason += f": {error}" if str(error) else ""
    return clean_text(reason, 1000)
