"""For each method of `lifecycle.query.Store`, a function of its name, which runs in the worker."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lifecycle._base.table import Table
from lifecycle._base.values import Texts
from lifecycle._questions import Questions

from .answer import Answer
from .summary import Summary
from .wording import in_python

# No query gives these columns their types, and each may have no value.
_TIMELINE_TYPES = {
    **dict.fromkeys(("stage", "step", "state", "note", "outcome", "reason", "source"), "String"),
    **dict.fromkeys(("start_time", "end_time"), "DateTime64"),
    "position": "UInt32",
    "value": "Float64",
    "flags": "Array(String)",
}


def connect(questions: Questions) -> None:
    questions.sql("SELECT 1", {})


def report(questions: Questions, name: str, texts: Texts) -> Answer:
    return Answer._of(questions.report(name, texts))


def own_report(questions: Questions, path: Path, params: Mapping[str, str], texts: Texts) -> Answer:
    return Answer._of(questions.own_report(path, params, texts))


def sql(questions: Questions, query: str, params: Mapping[str, Any]) -> Answer:
    return Answer._of(questions.sql(query, params))


def summary(questions: Questions, texts: Texts) -> Summary:
    from lifecycle._present.summary import as_json, as_text, sentence

    found = questions.summary(texts)
    answer = Summary(
        summary=sentence(found),
        sections={key: Answer._of(section.table) for key, section in found.sections.items()},
        data=as_json(found, in_python),
        _html=as_text(found, "html"),
        _markdown=as_text(found, "markdown"),
    )
    answer._add_notes(found.notes)
    return answer


def why(questions: Questions, id: str | None, texts: Texts) -> Answer:
    from lifecycle._present.why import as_json, cause_table, sentence

    wait = questions.why(id, texts)
    table = cause_table(wait)
    table.notes = wait.caveats
    return Answer._of(table, sentence(wait), as_json(wait) | {"caveats": [in_python(note) for note in wait.caveats]})


def eta(questions: Questions, id: str | None, texts: Texts) -> Answer:
    from lifecycle._present.eta import as_json, as_table, sentence

    answer = questions.eta(id, texts)
    if isinstance(answer, Table):
        return Answer._of(answer)
    return Answer._of(as_table(answer), sentence(answer), as_json(answer, in_python))


def what_if(questions: Questions, texts: Texts) -> Answer:
    answer = questions.what_if(texts)
    return Answer._of(answer.table, answer.sentence)


def show(questions: Questions, id: str, events: bool, texts: Texts) -> Answer:
    timeline = questions.show(id, {**texts, "events": [str(events)]})
    table, data = (
        (timeline.event_table(), [event.model_dump(exclude_none=True) for event in timeline.events])
        if events or not timeline.attempts
        else (timeline.stage_table(), timeline.as_json())
    )
    table.notes, table.types = timeline.notes, _TIMELINE_TYPES
    return Answer._of(table, data=data)
