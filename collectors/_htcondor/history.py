"""History: one ClassAd for each job that has ended, which tells of its first run and its last."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from .. import MAX_SKEW, Context, Record, Source
from .jobs import END_UNKNOWN, Change

# JobStatus, and the state that it ends in.
ENDS = {3: "killed", 4: "completed"}
# LastJobStatus of a job that was removed off any machine, and the state that it was in.
WAITS = {1: "queued", 5: "blocked"}
_ON_SUBMIT_HOST = (7, 12)  # the scheduler and local universes

_ASSIGNMENT = re.compile(r"(\w+)\s*=\s*(.*)")
_LITERAL = re.compile(r'"(.*)"|(-?[\d.]+|true|false)', re.IGNORECASE)


def ads(source: Source, context: Context) -> Iterator[Record[Any]]:
    if source.is_json or '"GlobalJobId":' in source.head:
        return source.json()
    return context.convert(_blocks(source), _parse)


def _blocks(source: Source) -> Iterator[Record[list[str]]]:
    """An empty line ends an ad in `condor_history -long`, and a line of stars in the file that it reads."""
    block: Record[list[str]] | None = None
    for line in source.lines():
        is_banner = line.value.lstrip().startswith("***")
        if block and (is_banner or line.number != (block.number or 0) + len(block.value)):
            yield block
            block = None
        if not is_banner:
            block = block or Record([], line.place, line.number)
            block.value.append(line.value.strip())
    yield from [block] if block else []


def _parse(block: Record[list[str]]) -> Iterator[Record[Any]]:
    """Of a name that repeats, the last value counts. Expressions are left out."""
    ad: dict[str, str | None] = {}
    for name, text in (found.groups() for line in block.value if (found := _ASSIGNMENT.fullmatch(line))):
        value = literal[1] or literal[2] if (literal := _LITERAL.fullmatch(text)) else None
        if name == "GlobalJobId" and ad.get(name, value) != value:
            raise ValueError("several jobs have run together; name each job's file, instead of joining them")
        ad[name] = value
    yield Record(ad, block.place, block.number, "\n".join(block.value).encode())


class Ad:
    def __init__(self, value: Any, context: Context) -> None:
        """Raises ValueError."""
        self._context = context
        pairs = value.items() if isinstance(value, dict) else ()
        # In JSON, an expression is the text /Expr(...)/.
        self._values = {name.lower(): str(v) for name, v in pairs if v is not None and not str(v).startswith("/Expr(")}
        self.id, self.owner, self._status = self._text("GlobalJobId"), self._text("Owner"), self._count("JobStatus")
        submitted = self._time("QDate")
        # A removed job has CompletionDate = 0.
        end = (self._status == 4 and self._time("CompletionDate")) or self._time("EnteredCurrentStatus")
        if not (self.id and self._status and submitted and end):
            raise ValueError("the ad lacks one of GlobalJobId, JobStatus, QDate and EnteredCurrentStatus")
        if self._status not in ENDS:
            raise ValueError("the job has not ended, as in `condor_q` or `-epochs`; import its event log instead")
        if end < submitted:
            raise ValueError("the job ends before it was submitted")
        self.submitted, self.end = submitted, end

    def changes(self) -> Iterator[Change]:
        start, runs = self._time("JobCurrentStartDate"), self._count("NumShadowStarts", "NumJobStarts") or 1
        first, vacated = self._time("JobStartDate") or start, self._time("LastVacateTime")
        last_wait = WAITS.get(self._count("LastJobStatus") or 0) if start and self._status == 3 else None
        queued = {"state": "queued"}
        if (self._count("NumHolds") or bool(self._text("LastHoldReason", "HoldReason"))) > (last_wait == "blocked"):
            self._context.warn("held for a time that history does not tell, which counts as queued", counting="job")
            queued["step"] = "perhaps held"
        if runs == 1 or first != start:
            yield queued | {"time": self.submitted}
        if start is None or first is None:
            yield self._last_end()
            return
        if runs > 1 and first < start:
            self._context.remark("ran more than once; history lacks what lay between the runs", counting="job")
            is_known = vacated and (self._time("JobLastStartDate") or first) <= vacated <= start
            yield {"state": "running", "time": first}
            yield {"state": "killed", "time": vacated} if is_known and runs == 2 else _over_after(first)
            if is_known:
                yield queued | {"time": vacated, "attempt": runs}
        yield from self._last_run(start, runs, last_wait)

    def _last_run(self, start: datetime, number: int, last_wait: str | None) -> Iterator[Change]:
        run = {"attempt": number, "host": (self._text("LastRemoteHost") or "").rpartition("@")[2]}
        executing, output = self._time("JobCurrentStartExecutingDate"), self._time("JobCurrentStartTransferOutputDate")
        yield run | {"state": "assigned" if executing else "running", "time": start}
        if executing and executing >= start:  # an earlier one is that of the run before
            yield run | {"state": "running", "time": executing}
        if self._status == 4 and output and start <= output <= self.end:
            yield run | {"state": "finishing", "time": output}
        length_s = self._count("LastRemoteWallClockTime") or (number == 1 and self._count("RemoteWallClockTime"))
        left = (
            start + timedelta(seconds=max(0, min(length_s, (self.end - start).total_seconds()))) if length_s else None
        )
        if self._status == 4 or not (last_wait or (left and left < self.end - MAX_SKEW)):
            yield run | self._last_end()
            return
        # It had left its machine before it was removed.
        if left:
            yield run | {"state": "killed", "time": left}
            yield {"attempt": number + 1, "state": last_wait or "queued", "time": left}
        else:
            yield run | _over_after(max(start, executing or start))
        yield {"attempt": number + 1} | self._last_end()

    def _last_end(self) -> Change:
        end = {"state": ENDS[self._status or 0], "time": self.end}
        if self._status == 3:
            return end | {"outcome": "cancellation", "reason": self._text("RemoveReason")}
        if (self._text("ExitBySignal") or "").lower() == "true":
            return end | {"outcome": "failure", "reason": f"signal {self._count('ExitSignal') or 'unknown'}"}
        if not (code := self._count("ExitCode")):
            return end | {"outcome": None if code is None else "success"}
        return end | {"outcome": "failure", "reason": f"return value {code}"}

    def description(self) -> Change:
        submit_host, group = (self.id or "").partition("#")[0], self._count("DAGManJobId", "ClusterId")
        is_local = self._count("JobUniverse") in _ON_SUBMIT_HOST
        return {
            "id": self.id,
            "name": self._text("DAGNodeName", "JobBatchName") or (self._text("Cmd") or "").rpartition("/")[2],
            "pool": "local" if is_local else self._context.options["one_pool"],
            "group_id": group and f"{submit_host}#{group}",
            "slots": self._count("CpusProvisioned", "RequestCpus"),
            "attrs": {
                "user": self.owner,
                "account": self._text("AcctGroup", "AccountingGroup", "ProjectName"),
                "priority": self._count("JobPrio"),
                "time_limit_s": self._count("AllowedJobDuration", "AllowedExecuteDuration", "MaxRuntime"),
                "gpus": self._count("GPUsProvisioned", "RequestGPUs") or None,
                "memory_mb": self._count("MemoryProvisioned", "RequestMemory"),
            },
        }

    def _text(self, *names: str) -> str | None:
        return next((self._values[name.lower()] for name in names if name.lower() in self._values), None)

    def _count(self, *names: str) -> int | None:
        number = self._context.cell(names[-1], self._context.number, self._text(*names))
        return None if number is None else round(number)

    def _time(self, name: str) -> datetime | None:
        return self._context.cell(name, self._context.time, self._text(name))


def _over_after(time: datetime) -> Change:
    return {"state": "completed", "time": time, **END_UNKNOWN}
