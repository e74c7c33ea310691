"""An answer of `why` as a sentence, as tables and as JSON."""

from __future__ import annotations

import dataclasses
from datetime import timedelta
from typing import Any

from lifecycle._ask.lookup import listed
from lifecycle._ask.why import CAUSES, JobWait, PoolWait, Wait
from lifecycle._base.message import Question
from lifecycle._base.table import Table
from lifecycle._base.text import clock, count, duration, printable

from . import eta
from .output import escape_markdown, for_people, render
from .wording import command_line, measured_until, with_flags

# A cause with at least this part of the largest one's time is named beside it.
_CLOSE = 0.5
_QUIET = timedelta(minutes=10)
_MOST_ROWS = 10
_MOST_STAGES = 100
STAGES = "Stages"
HELD = "Held the pool's slots meanwhile"
LONGEST = "Longest waits, in full"
_OF_MANY = CAUSES | {"idle": "workers were free and did not take them", "expired": "they were past their deadline"}


def sentence(wait: Wait) -> str:
    """The answer in one plain sentence."""
    where = f"in the pool {wait.pool}" if wait.pool else "in the queue"
    if isinstance(wait, JobWait):
        return printable(_job_waited(wait, where) + _because(wait) + ".")
    assert isinstance(wait, PoolWait)
    period = f" from {clock(wait.since)}" if wait.since else ""
    period += f" up to {clock(wait.until)}" if wait.until else ""
    if wait.queued is None:
        return printable(f"The records show nothing of the pool {wait.pool} of {wait.system}{period}.")
    period += ", when the records end" if wait.records_end else ""
    if not wait.queued and wait.uncovered:
        return printable(f"No wait is on record {where} of {wait.system}{period}.")
    if not wait.queued:
        return printable(f"No job waited {where} of {wait.system}{period}.")
    waited = f"{count(wait.jobs, 'job')} waited {duration(wait.queued)} in all {where}{period}"
    return printable(waited + _because(wait) + ".")


def as_json(wait: Wait) -> dict[str, Any]:
    fields = dataclasses.asdict(wait)
    questions = [part for cure in wait.what_if for part in cure.parts if isinstance(part, Question)]
    fields["what_if"] = [command_line(question) for question in questions]
    if isinstance(wait, JobWait) and wait.eta:
        fields["eta"] = eta.as_json(wait.eta)
    first = [name for name in ("system", "id", "attempt", "pool") if name in fields]
    return {"summary": sentence(wait)} | {name: fields[name] for name in first} | fields


def as_text(wait: Wait, format_: str = "table") -> str:
    """The whole answer, for a terminal or as Markdown."""

    def prose(text: str) -> str:
        return (escape_markdown(text) if format_ == "markdown" else text) + "\n"

    gap = "\n" if format_ == "markdown" else ""
    blocks = [prose(sentence(wait)), render(cause_table(wait), format_) if wait.causes else ""]
    blocks.append(gap.join(prose(printable(with_flags(line))) for line in facts(wait)))
    blocks += [prose(f"{title}:") + gap + render(table, format_) for title, table in sections(wait)]
    stages = wait.stages if isinstance(wait, JobWait) else []
    if max(len(wait.ahead), len(wait.held_by), len(wait.notes)) > _MOST_ROWS or len(stages) > _MOST_STAGES:
        blocks.append(prose("--format json has every row."))
    if format_ == "markdown":
        blocks += [f"**Warning:** {prose(printable(with_flags(note)))}" for note in wait.caveats]
    return "\n".join(block for block in blocks if block)


def cause_table(wait: Wait) -> Table:
    rows = [
        {"cause": cause, "seconds": seconds, "share": seconds / (wait.queued or 1), "meaning": _meanings(wait)[cause]}
        for cause, seconds in wait.causes.items()
    ]
    return Table(["cause", "seconds", "share", "meaning"], rows, {"seconds": "seconds", "share": "share"})


def facts(wait: Wait) -> list[str]:
    """Further sentences: the pool's slots, reasons, dependencies, the forecast, what to try, and the news's age."""
    lines = []
    if wait.mean_slots:
        slots = {name: for_people(round(mean, 1)) for name, mean in wait.mean_slots.items()}
        states = ", ".join(f"{slots[state]} {state}" for state in ("busy", "idle", "booting", "stopping"))
        own = f" This job needs {wait.slots:,}." if isinstance(wait, JobWait) and wait.slots != 1 else ""
        when = "meanwhile" if isinstance(wait, JobWait) else "as the waiting jobs met them"
        when = "in the part of the wait for which all are known" if "unknown" in wait.causes else when
        lines.append(f"Slots {when}, on average: {slots['wanted']} wanted; {states}.{own}")
    if isinstance(wait, JobWait):
        lines += _job_facts(wait)
    if isinstance(wait, JobWait) and wait.eta:
        lines += [eta.sentence(wait.eta), " ".join([*eta.facts(wait.eta), *map(with_flags, wait.eta.caveats)])]
    lines = [*(printable(line) for line in lines if line), *wait.what_if]
    if wait.waiting and not wait.records_end and wait.until and wait.as_of and wait.until - wait.as_of > _QUIET:
        lines.append(
            f"The newest event of {printable(wait.system)} is from {clock(wait.as_of)}. "
            f"The {duration((wait.until - wait.as_of).total_seconds())} after it count as if nothing had changed."
        )
    return lines


def sections(wait: Wait) -> list[tuple[str, Table]]:
    """The tables that follow the causes, with their titles, cut to a length that people read."""
    found = []
    if isinstance(wait, JobWait) and wait.stages:
        steps = ["step"] if any(row["step"] for row in wait.stages) else []
        title, table = _cut(STAGES, wait.stages, "row", _MOST_STAGES)
        found.append((title, Table(["stage", *steps, "start_time", "seconds"], table.rows, {"seconds": "seconds"})))
    if isinstance(wait, PoolWait) and wait.longest:
        found.append((LONGEST, Table(list(wait.longest[0]), wait.longest, {"waited": "seconds"})))
    if wait.held_by:
        rows = [row | {wait.by: row[wait.by] or None} for row in wait.held_by]
        title, table = _cut(HELD, rows, "holder")
        found.append((title, Table([wait.by, "jobs", "mean_slots", "share"], table.rows, {"share": "share"})))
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


def _cut(title: str, rows: list[dict[str, Any]], noun: str, most: int = _MOST_ROWS) -> tuple[str, Table]:
    if len(rows) > most:
        title += f" ({most} of {count(len(rows), noun)})"
    return title, Table(list(rows[0]), rows[:most])


def _meanings(wait: Wait) -> dict[str, str]:
    return CAUSES if isinstance(wait, JobWait) else _OF_MANY


def _job_waited(wait: JobWait, where: str) -> str:
    job = f"Job {wait.id}" if wait.attempt == 1 else f"Attempt {wait.attempt} of job {wait.id}"
    if wait.queued is None:
        return f"{job} was first seen after any wait, so whether it waited is unknown"
    on = f" by {wait.blocked_by['id']}" if wait.blocked_by else ""
    blocked = f"blocked{on} for {duration(wait.blocked)}"
    open_stage = wait.stages[-1]["stage"] if wait.waiting or wait.expired else None
    by = "deadline" if wait.expired else "records" if wait.records_end else "now"
    cut = measured_until(by, wait.until) if wait.until else ""
    if not wait.queued and open_stage == "blocked":
        return f"{job} had been {blocked}{cut}" if cut else f"{job} has been {blocked}, and is not queued yet"
    if not wait.queued and wait.approximate:
        return f"{job} was {wait.stages[-1]['stage']} when it was last seen, so how long it waited is unknown"
    if not wait.queued and not open_stage:
        return f"{job} was {blocked}, and did not wait {where}" if wait.blocked else f"{job} did not wait {where}"
    verb = "waited at least" if wait.approximate else "waited"
    if open_stage == "queued":
        verb = "had waited" if cut else "has waited"
    waited = f"{verb} {duration(wait.queued or 0)} {where}"
    if cut:
        waited += cut if open_stage == "queued" else f", and was blocked again{cut}"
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
    if wait.stages and not (wait.waiting or wait.expired) and wait.stages[-1]["stage"] in ("blocked", "queued"):
        lines.append(f"No start was seen: it went from {wait.stages[-1]['stage']} to {wait.state}.")
    for pool, causes in wait.other_pools.items():
        shares = ", ".join(f"{cause} {seconds / (wait.queued or 1):.0%}" for cause, seconds in causes.items())
        lines.append(f"It also waited for the pool {pool}, where the causes were: {shares}.")
    if wait.reasons:
        lines.append(f"The scheduler's own reason: {listed(wait.reasons, between='; then ')}")
    if need := wait.blocked_by:
        which = need["id"] + (f" ({need['name']})" if need["name"] else "")
        if need["end_time"]:
            when = clock(need["end_time"]) + (" or later" if need["approximate"] else "")
            outcome = f", with {need['outcome']}" if need["outcome"] else ""
            lines.append(f"The dependency that ended last: {which}, at {when}{outcome}.")
        else:
            lines.append(f"A dependency with no end on record: {which}, last seen {need['state']}.")
    if wait.missing_needs:
        lines.append(f"Dependencies of which nothing is known: {listed(wait.missing_needs)}.")
    if wait.circular_needs:
        lines.append(f"Its dependencies are circular: {listed(wait.circular_needs, 100, ' needs ')}.")
    return lines
