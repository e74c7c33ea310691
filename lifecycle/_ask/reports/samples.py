"""What `latency` and `compare` count: attempts, or with the kind `group` whole groups of jobs."""

from __future__ import annotations

from lifecycle._base.errors import UsageError
from lifecycle._base.message import Caveat, Param
from lifecycle._base.text import count

from . import options
from .model import Request

KIND = options.kind("job", "group")

_GROUP_KEYS = ("system", "name", "group_id", *options.CALENDAR_KEYS)


def are_groups(request: Request) -> bool:
    return request.kind == "group"


def noun(request: Request) -> str:
    return "group" if are_groups(request) else "attempt"


def check(request: Request) -> None:
    """Refuse what means nothing for a whole group."""
    if not are_groups(request):
        return
    if keys := [key for key in request.params["by"] if key not in _GROUP_KEYS and not key.startswith("attrs.")]:
        raise UsageError(
            Param("by"), f": a group has no one {keys[0]}. It has {', '.join(_GROUP_KEYS)} and the keys of attrs"
        )
    if set(request.params["stage"]) - {"total"}:
        raise UsageError(Param("stage"), ": a group has only a total")


def hidden_waits(request: Request) -> list[str]:
    """For an answer that means to count the jobs that still wait."""
    params = request.params
    if params.get("started") or any(params[key] or key in params["by"] for key in ("host", "outcome")):
        return [Caveat("A job that still waits has no start, host or outcome, so choosing by those hides it.")]
    return []


def group_notes(request: Request, never_ran: int) -> list[str]:
    notes: list[str] = []
    if are_groups(request) and (request.filters.pool or request.narrowed):
        notes.append("The filters choose the groups that have such a job. The times are of whole groups.")
    return notes + never_ran_notes(never_ran)


def never_ran_notes(jobs: int) -> list[str]:
    text = f"{count(jobs, 'job')} never ran before expiring or before the records end, and lengthen no group."
    return [Caveat(text)] if jobs else []
