"""An answer of `why` as a sentence, as tables and as JSON."""

from __future__ import annotations

import dataclasses
from datetime import timedelta
from typing import Any

from lifecycle._ask.lookup import listed
from lifecycle._ask.why.causes import CAUSES
from lifecycle._ask.why.explain import JobWait, PoolWait, Wait
from lifecycle._base.table import Table
from lifecycle._base.text import clock, count, duration, printable

from .output import escape_markdown, for_people, render

# A cause with at least this part of the largest one's time is named beside it.
_CLOSE = 0.5
_QUIET = timedelta(minutes=10)
_MOST_ROWS = 10
_OF_MANY = CAUSES | {"idle": "workers were free and did not take them", "expired": "they were past their deadline"}


def sentence(wait: Wait) -> str:
    """The answer in one plain sentence."""
    where = f"in the pool {wait.pool}" if wait.pool else "in the queue"
    if isinstance(wait, JobWait):
        return printable(_job_waited(wait, where) + _because(wait) + ".")
    assert isinstance(wait, PoolWait)
    period = f" from {clock(wait.since)}" if wait.since else ""
    period += f" up to {clock(wait.until)}" if wait.until else ""
    if not wait.queued:
        return printable(f"No job waited {where} of {wait.system}{period}.")
    waited = f"{count(wait.jobs, 'job')} waited {duration(wait.queued)} in all {where}{period}"
    return printable(waited + _because(wait) + ".")


def as_json(wait: Wait) -> dict[str, Any]:
    fields = dataclasses.asdict(wait)
    first = [name for name in ("system", "id", "attempt", "pool") if name in fields]
    return {"summary": sentence(wait)} | {name: fields[name] for name in first} | fields


def as_text(wait: Wait, format_: str = "table") -> str:
    """The whole answer, for a terminal or as Markdown."""

    def prose(text: str) -> str:
        return (escape_markdown(text) if format_ == "markdown" else text) + "\n"

    gap = "\n" if format_ == "markdown" else ""
    blocks = [prose(sentence(wait)), render(cause_table(wait), format_) if wait.causes else ""]
    blocks.append(gap.join(prose(line) for line in facts(wait)))
    blocks += [prose(f"{title}:") + gap + render(table, format_) for title, table in sections(wait)]
    if any(len(table.rows) == _MOST_ROWS for _, table in sections(wait)):
        blocks.append(prose("--format json has every row."))
    return "\n".join(block for block in blocks if block)


def cause_table(wait: Wait) -> Table:
    rows = [
        {"cause": cause, "seconds": seconds, "share": seconds / (wait.queued or 1), "meaning": _meanings(wait)[cause]}
        for cause, seconds in wait.causes.items()
    ]
    return Table(["cause", "seconds", "share", "meaning"], rows, {"seconds": "seconds", "share": "share"})


def facts(wait: Wait) -> list[str]:
    """Further sentences: the pool's slots, the scheduler's reason, dependencies, and how fresh the news is."""
    lines = []
    if wait.mean_slots:
        slots = {name: for_people(round(mean, 1)) for name, mean in wait.mean_slots.items()}
        states = ", ".join(f"{slots[state]} {state}" for state in ("busy", "idle", "booting", "stopping"))
        own = f" This job needs {wait.slots:,}." if isinstance(wait, JobWait) and wait.slots != 1 else ""
        when = "meanwhile" if isinstance(wait, JobWait) else "as the waiting jobs met them"
        lines.append(f"Slots {when}, on average: {slots['wanted']} wanted; {states}.{own}")
    if isinstance(wait, JobWait):
        lines += _job_facts(wait)
    if wait.waiting and wait.until and wait.as_of and wait.until - wait.as_of > _QUIET:
        lines.append(
            f"The newest event of {wait.system} is from {clock(wait.as_of)}. "
            f"The {duration((wait.until - wait.as_of).total_seconds())} after it count as if nothing had changed."
        )
    return [printable(line) for line in lines]


def sections(wait: Wait) -> list[tuple[str, Table]]:
    """The tables that follow the causes, with their titles, cut to a length that people read."""
    found = []
    if isinstance(wait, JobWait) and wait.stages:
        steps = ["step"] if any(row["step"] for row in wait.stages) else []
        found.append(("Stages", Table(["stage", *steps, "start_time", "seconds"], wait.stages, {"seconds": "seconds"})))
    if wait.ahead:
        rows = [row | {"group_id": row["group_id"] or None} for row in wait.ahead]
        found.append(_cut("Started in the pool meanwhile", rows, "group"))
    if wait.notes:
        alike: dict[tuple[str, str], dict[str, Any]] = {}
        for note in wait.notes:
            fresh = {"note": note["note"], "reason": note["reason"], "count": 0, "first": note["time"]}
            row = alike.setdefault((note["note"], note["reason"]), fresh)
            row.update(count=row["count"] + 1, last=note["time"])
        rows = sorted(alike.values(), key=lambda row: (row["note"], -row["count"]))
        found.append(_cut("The pool's changes and errors meanwhile", rows, "reason"))
    return found


def _cut(title: str, rows: list[dict[str, Any]], noun: str) -> tuple[str, Table]:
    if len(rows) > _MOST_ROWS:
        title += f" ({_MOST_ROWS} of {count(len(rows), noun)})"
    return title, Table(list(rows[0]), rows[:_MOST_ROWS])


def _meanings(wait: Wait) -> dict[str, str]:
    return CAUSES if isinstance(wait, JobWait) else _OF_MANY


def _job_waited(wait: JobWait, where: str) -> str:
    job = f"Job {wait.id}" if wait.attempt == 1 else f"Attempt {wait.attempt} of job {wait.id}"
    if wait.queued is None:
        return f"{job} was first seen after any wait, so whether it waited is unknown"
    on = f" by {wait.blocked_by['id']}" if wait.blocked_by else ""
    blocked = f"blocked{on} for {duration(wait.blocked)}"
    stage = wait.stages[-1]["stage"] if wait.waiting else None
    if not wait.queued and stage == "blocked":
        return f"{job} has been {blocked}, and is not queued yet"
    if not wait.queued and wait.approximate:
        return f"{job} was {wait.stages[-1]['stage']} when it was last seen, so how long it waited is unknown"
    if not wait.queued:
        return f"{job} was {blocked}, and did not wait {where}" if wait.blocked else f"{job} did not wait {where}"
    verb = "has waited" if stage == "queued" else "waited at least" if wait.approximate else "waited"
    waited = f"{verb} {duration(wait.queued)} {where}"
    return f"{job} was {blocked}, then {waited}" if wait.blocked else f"{job} {waited}"


def _because(wait: Wait) -> str:
    if not wait.causes or not wait.queued:
        return ""
    largest = max(wait.causes.values())
    shares = {cause: seconds / wait.queued for cause, seconds in wait.causes.items() if seconds >= _CLOSE * largest}
    whole = sum(shares.values()) >= 0.995
    how = "" if whole else "mostly " if sum(shares.values()) > 0.5 else "partly "
    if list(shares) == ["unknown"]:
        return f", {how}for an unknown cause: {CAUSES['unknown']}"
    meanings = _meanings(wait) | {"unknown": "of an unknown cause"}
    if whole and len(shares) == 1:
        return f", because {meanings[next(iter(shares))]}"
    *others, last = (f"{meanings[cause]} ({share:.0%})" for cause, share in shares.items())
    return f", {how}because " + (f"{', because '.join(others)} and because {last}" if others else last)


def _job_facts(wait: JobWait) -> list[str]:
    lines = []
    if wait.stages and not wait.waiting and wait.stages[-1]["stage"] in ("blocked", "queued"):
        lines.append(f"No start was seen: it went from {wait.stages[-1]['stage']} to {wait.state}.")
    if wait.reasons:
        lines.append(f"The scheduler's own reason: {listed(wait.reasons, between='; then ')}")
    if need := wait.blocked_by:
        which = need["id"] + (f" ({need['name']})" if need["name"] else "")
        if need["end_time"]:
            outcome = f", with {need['outcome']}" if need["outcome"] else ""
            lines.append(f"The dependency that ended last: {which}, at {clock(need['end_time'])}{outcome}.")
        else:
            lines.append(f"A dependency that has not ended: {which}, still {need['state']}.")
    if wait.missing_needs:
        lines.append(f"Dependencies of which nothing is known: {listed(wait.missing_needs)}.")
    if wait.circular_needs:
        lines.append(f"Its dependencies are circular: {' needs '.join(wait.circular_needs)}.")
    return lines
