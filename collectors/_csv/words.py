"""The names of columns and states that need no option, and the options that add to them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

from lifecycle._base.errors import UsageError
from lifecycle.events import _STATES, Outcome, State

from .. import column_key

# A state or outcome in the table, beside the states' own names: (state, outcome), and the words for it.
_JOB_WORDS = {
    ("blocked", None): "held",
    ("queued", None): "pending submitted enqueued requeued",
    ("running", None): "started start in_progress executing",
    ("completed", None): "complete finished done ended end",
    ("completed", "success"): "success succeeded successful passed ok",
    ("completed", "failure"): "failure failed fail",
    ("completed", "error"): "error errored",
    ("completed", "timeout"): "timeout timed_out",
    ("completed", "skip"): "skip skipped",
    ("killed", "cancellation"): "cancellation cancelled canceled aborted",
}
_MACHINE_WORDS = {
    ("requested", None): "pending booting starting creating provisioning",
    ("running", None): "started ready active",
    ("stopping", None): "terminating deleting shutting_down",
    ("stopped", None): "terminated deleted removed",
}

# Columns of a wide table, beside the states' own names. Each may also end in `at`, `on`, `time` and the like.
_JOB_TIMES = {
    "queued": "enqueued submitted submit submission created creation",
    "running": "started start begin",
    "completed": "ended end finished finish completion",
    "killed": "cancelled canceled",
}
_MACHINE_TIMES = {"stopped": "terminated deleted removed ended end"}
_TIMES = {
    "job": _JOB_TIMES,
    "loop": _JOB_TIMES,
    "worker": _MACHINE_TIMES | {"requested": "created creation launched launch", "running": "started start ready"},
    "resource": _MACHINE_TIMES | {"running": "started start created creation"},
}
_TIME_ENDINGS = ("", "at", "on", "time", "timestamp", "ts", "date", "datetime", "utc", "atutc", "timeutc")

# Other columns: a field, and its other names in order of preference.
_FIELDS = {
    "id": "{kind}_id {kind} task_id build_id run_id instance_id",
    "state": "status {kind}_state {kind}_status event",
    "time": "timestamp ts datetime event_time at when time_utc timestamp_utc",
    "duration": "duration_s duration_seconds",
    "attempt": "",
    "step": "",
    "outcome": "result conclusion",
    "reason": "",
    "name": "{kind}_name",
    "pool": "queue partition",
    "group_id": "",
    "host": "hostname node",
    "url": "",
    "slots": "cpus cores",
    "deadline": "",
    "needs": "depends_on dependencies",
    "parent": "parent_id",
    "cluster": "system",
}


class Meaning(NamedTuple):
    state: str
    outcome: str | None = None
    step: str | None = None


def field_names(kind: str) -> dict[str, list[str]]:
    return {field: [field, *others.format(kind=kind).split()] for field, others in _FIELDS.items()}


def time_names(kind: str) -> dict[str, list[str]]:
    return {
        state: [
            name
            for word in (state, *_TIMES[kind].get(state, "").split())
            for name in (*(word + ending for ending in _TIME_ENDINGS), f"time{word}")
        ]
        for state in _STATES[kind]
    }


def meanings(options: Mapping[str, Any]) -> dict[str, Meaning]:
    """By `column_key` of the word."""
    states = _STATES[options["kind"]]
    table = _JOB_WORDS if "completed" in states else _MACHINE_WORDS
    known = {word: Meaning(*means) for means, words in table.items() for word in words.split() if means[0] in states}
    known |= {state: Meaning(state) for state in states} | dict(options["state"])
    return {column_key(word): means for word, means in known.items()}


def check_options(options: Mapping[str, Any]) -> None:
    kind = options["kind"]
    named = [field for field, _ in (*options["column"], *options["set"]) if field not in _FIELDS]
    for state in named + [means.state for _, means in options["state"]]:
        if state not in _STATES[kind]:
            raise UsageError(f"a {kind} cannot be {state}; its states are {', '.join(_STATES[kind])}. Check --kind")


def field_pair(text: str) -> tuple[str, str]:
    field, equals, value = text.partition("=")
    field = field.strip().lower().replace("-", "_")
    if not equals or (field not in _FIELDS and field not in get_args(State)):
        raise ValueError(f"{text!r} must begin with a state or one of {', '.join(_FIELDS)}, and then =")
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
