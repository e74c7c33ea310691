"""A run's scheduler logs, and the files of one job."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

from .. import Context, Record, Refused
from .database import Key, take_each
from .job import End, Job, end_of

_LINE = re.compile(r"(\d{4}-\S+) [A-Z]+ - (.*)")
_ABOUT_TASK = re.compile(r"\[([^/\s]+)/([^/:(\s]+)(?:/(\d{1,9}))?(?:\(flows=[^)]*\))?:([a-z-]+)([a-z(),]*)\] (.*)")
_NEW_STATUS = re.compile(r"=> ([a-z-]+)(.*)")
_COMMAND = re.compile(r'Command "(\w+)" (received|actioned)')
_TRIGGERED = re.compile(r"([^/\s]+)/(\S+) -triggered off \[(.+)\]")
_ACTIVITY = re.compile(r"\[jobs-(submit|kill) out\] ([^|]+)\|[^|]*\|(\d+)")
_TIME_LIMIT = re.compile(r"# Execution time limit: (\d{1,9})(\.\d*)?\s*")
_SCRIPT_HEADER_LINES = 20
_COMMANDS_THAT_KILL = ("kill_tasks", "remove_tasks", "force_trigger_tasks", "stop")
_LONGEST_KILL = timedelta(minutes=1)


@dataclass
class TaskLog:
    waits: dict[int, list[tuple[datetime, str]]] = field(default_factory=dict)
    """By submit number. A waiting task is logged without one, so its waits stay in `unnumbered` until it has a job."""
    unnumbered: list[tuple[datetime, str]] = field(default_factory=list)
    last_number: int = 0
    kill_requests: dict[int, datetime] = field(default_factory=dict)
    implied_starts: set[int] = field(default_factory=set)
    removed: datetime | None = None
    needs: list[str] = field(default_factory=list)


@dataclass
class SchedulerLog:
    workflow: str = ""
    versions: list[tuple[datetime, str]] = field(default_factory=list)
    tasks: dict[Key, TaskLog] = field(default_factory=dict)
    _kill_command: datetime | None = None
    _killing: bool = False

    def take(self, time: datetime, text: str) -> None:
        if about := _ABOUT_TASK.match(text):
            self._about_task(time, about)
        elif command := _COMMAND.match(text):
            if command[1] in _COMMANDS_THAT_KILL and command[2] == "received":
                self._kill_command = time
            # `cylc kill` holds the tasks that it kills, which names them at once. Holds after another command may be
            # that command's.
            self._killing = command.groups() == ("kill_tasks", "received")
        elif text.startswith("Workflow: "):
            self.workflow = text.removeprefix("Workflow: ").strip()
        elif text.startswith("Cylc version: "):
            self.versions.append((time, text.removeprefix("Cylc version: ").strip()))
        elif text.startswith("Removed tasks: "):
            for cycle, name in re.findall(r"([^/\s,]+)/([^/\s,]+)", text):
                self.tasks.setdefault((cycle, name), TaskLog()).removed = time
        elif triggered := _TRIGGERED.match(text):
            task = self.tasks.setdefault((triggered[1], triggered[2]), TaskLog())
            task.needs = re.findall(r"'([^']+)'", triggered[3])

    def _about_task(self, time: datetime, about: re.Match[str]) -> None:
        cycle, name, digits, status, marks, message = about.groups()
        task, number = self.tasks.setdefault((cycle, name), TaskLog()), int(digits or 0)
        if number > task.last_number and status != "waiting":
            task.waits[number], task.unnumbered, task.last_number = task.unnumbered, [], number
        if new := _NEW_STATUS.match(message):
            if new[1] == "preparing" and status == "waiting":
                task.unnumbered.append((time, "preparing"))
            elif new[1] == "waiting" and (status, "queued" in marks, new[2]) != ("waiting", True, ""):
                # The exception is a task let out of its queue, on its way to `preparing`.
                wait = "held" if "held" in new[2] else "queued" if "queued" in new[2] else "waiting"
                task.unnumbered.append((time, wait))
            elif number and self._killing and new[1] == status and "held" in new[2] and "held" not in marks:
                task.kill_requests.setdefault(number, self._kill_command or time)
        elif message == "job killed":
            recent = self._kill_command and time - self._kill_command <= _LONGEST_KILL
            task.kill_requests.setdefault(number, (recent and self._kill_command) or time)
        elif message == "setting implied output: started":
            task.implied_starts.add(number)
        elif message.startswith("removed from "):
            task.removed = time


def scheduler_logs(folder: Path) -> list[Path]:
    """Oldest first. `log` is a link to the newest, or a copy of it where the folder was copied."""
    numbered = [path for path in folder.glob("log/scheduler/*.log*") if path.name.partition("-")[0].isdecimal()]
    numbered.sort(key=lambda path: int(path.name.partition("-")[0]))
    return numbered or list(folder.glob("log/scheduler/log"))


def read_scheduler_log(folder: Path, context: Context) -> SchedulerLog:
    log = SchedulerLog()

    def take(line: Record[str]) -> None:
        if (match := _LINE.match(line.value)) and (time := context.time(match[1])):
            log.take(time, match[2].rstrip())

    for path in scheduler_logs(folder):
        take_each(context, _lines(path, context), take)
    return log


def read_contact(folder: Path, context: Context) -> dict[str, str]:
    """What a running scheduler says of itself."""
    return dict(line.value.partition("=")[::2] for line in _lines(folder / ".service" / "contact", context))


def job_folder(folder: Path, job: Job) -> Path:
    return folder / "log" / "job" / job.cycle / job.name / f"{job.number:02d}"


def read_job_files(job: Job, folder: Path, context: Context) -> None:
    """Add what its script, `job-activity.log` and `job.status` say. Their times are the job's own, not Cylc's."""
    starts: list[datetime] = []
    status = ""
    end: End | None = None

    def activity(line: Record[str]) -> None:
        if match := _ACTIVITY.match(line.value):
            time = context.time(match[2])
            if match[1] == "submit" and match[3] == "0":
                job.submitted = time or job.submitted
            elif match[1] == "submit":
                job.submit_refused = time
            elif time and match[3] == "0":
                job.killed_at(time)

    def report(line: Record[str]) -> None:
        nonlocal status, end
        key, _, value = line.value.strip().partition("=")
        if key == "CYLC_JOB_EXIT":
            status = value
        elif key == "CYLC_JOB_INIT_TIME" and (time := context.time(value)):
            starts.append(time)
            end = None
        elif key == "CYLC_JOB_EXIT_TIME" and (time := context.time(value)):
            end = end_of(time, status)

    for line in islice(_lines(job_folder(folder, job) / "job", context), _SCRIPT_HEADER_LINES):
        if limit := _TIME_LIMIT.fullmatch(line.value):
            job.time_limit_s = int(limit[1])
    take_each(context, _lines(job_folder(folder, job) / "job-activity.log", context), activity)
    take_each(context, _lines(job_folder(folder, job) / "job.status", context), report)
    job.starts = starts or job.starts
    if end:
        job.ends.insert(0, end)
    elif starts and job.end and job.end.how == "failed":
        context.remark("died without a word; the end is the poll that found it gone, so it is late", counting="job")


def _lines(path: Path, context: Context) -> Iterator[Record[str]]:
    """Nothing if the file is absent, as a remote job's and a housekept log are."""
    with contextlib.suppress(OSError):
        if path.is_file():
            try:
                yield from context.source(path).lines()
            except Refused as error:
                context.remark(f"left out of the run's logs, because {error}", counting="file")
