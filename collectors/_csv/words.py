"""The words for states that need no option, and the parsers of the options."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

from lifecycle.events import Outcome, State

from .. import STATES, UsageError, column_key
from .columns import FIELDS

# A state or outcome in the table, beside the states' own names: (state, outcome), and the words for it.
_JOB_WORDS = {
    ("blocked", None): "held created manual waiting_for_resource",
    ("queued", None): "pending submitted enqueued requeued scheduled waiting",
    ("assigned", None): "preparing",
    ("suspended", None): "deferred up_for_reschedule",
    ("killing", None): "cancelling canceling",
    ("running", None): "started start in_progress executing",
    ("completed", None): "complete finished done ended end",
    ("completed", "success"): "success succeeded successful passed ok",
    ("completed", "failure"): "failure failed fail up_for_retry",
    ("completed", "error"): "error errored",
    ("completed", "timeout"): "timeout timed_out",
    ("completed", "skip"): "skip skipped upstream_failed",
    ("killed", "cancellation"): "cancellation cancelled canceled aborted",
}
_MACHINE_WORDS = {
    ("requested", None): "pending booting starting creating provisioning",
    ("running", None): "started ready active",
    ("stopping", None): "terminating deleting shutting_down",
    ("stopped", None): "terminated deleted removed",
}


class Meaning(NamedTuple):
    state: str
    outcome: str | None = None
    step: str | None = None


def meanings(options: Mapping[str, Any]) -> dict[str, Meaning]:
    """By `column_key` of the word."""
    states = STATES[options["kind"]]
    table = _JOB_WORDS if "completed" in states else _MACHINE_WORDS
    known = {word: Meaning(*means) for means, words in table.items() for word in words.split() if means[0] in states}
    known |= {state: Meaning(state) for state in states} | dict(options["state"])
    return {column_key(word): means for word, means in known.items()}


def check_options(options: Mapping[str, Any]) -> None:
    kind = options["kind"]
    named = [field for field, _ in (*options["column"], *options["set"]) if field not in FIELDS]
    for state in named + [means.state for _, means in options["state"]]:
        if state not in STATES[kind]:
            raise UsageError(f"a {kind} cannot be {state}; its states are {', '.join(STATES[kind])}. Check --kind")


def field_pair(text: str) -> tuple[str, str]:
    field, equals, value = text.partition("=")
    field = field.strip().lower().replace("-", "_")
    if not equals or (field not in FIELDS and field not in get_args(State)):
        raise ValueError(f"{text!r} must begin with a state or one of {', '.join(FIELDS)}, and then =")
    return field, value.strip()


def attr_pair(text: str) -> tuple[str, str]:
    key, equals, column = text.partition("=")
    return key, column if equals else key


def meaning(text: str) -> tuple[str, Meaning]:
    word, _, target = text.rpartition("=")
    state, _, outcome = target.strip().lower().partition(":")
    if not word or state not in get_args(State):
        raise ValueError(f"{text!r} is not WORD=STATE, with one of {', '.join(get_args(State))}")
    if outcome and outcome not in get_args(Outcome):
        raise ValueError(f"{outcome!r} is not one of the outcomes {', '.join(get_args(Outcome))}")
    return word, Meaning(state, outcome or None, step=word.strip())


def delimiter(text: str) -> str:
    text = "\t" if text in ("\\t", "tab") else text
    if len(text) != 1 or text in '"\r\n':
        raise ValueError(f"{text!r} is not one character, or `tab`")
    return text
