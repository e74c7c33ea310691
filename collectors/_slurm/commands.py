"""Asks a live cluster, through the commands that every user may run."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime

from .. import Context, Record, Refused, SourceDown

_TIMEOUT_S = 120
# The ASCII unit and record separators, which no job's name holds by chance.
_BETWEEN_CELLS, _AFTER_ROW = "\x1f", "\x1e"
# Each field, under sacct's name for it.
_SQUEUE = {
    "JobArrayID": "jobid",
    "State": "state",
    "Reason": "reason",
    "SubmitTime": "submit",
    "EligibleTime": "eligible",
    "StartTime": "start",
    "EndTime": "end",
    "RestartCnt": "restarts",
    "NumCPUs": "ncpus",
    "TimeLimit": "timelimit",
    "PriorityLong": "priority",
    "tres-alloc": "alloctres",
    "Partition": "partition",
    "NodeList": "nodelist",
    "UserName": "user",
    "Account": "account",
    "QOS": "qos",
    "Dependency": "dependency",
    "Name": "jobname",
}
_SACCT = (
    *("jobid", "state", "reason", "submit", "eligible", "start", "end", "suspended", "ncpus", "reqcpus"),
    *("partition", "nodelist", "user", "account", "qos", "exitcode", "timelimit", "priority"),
    *("reqtres", "alloctres", "jobname"),
)
_SINFO = {"%N": "nodelist", "%R": "partition", "%T": "state", "%c": "cpus", "%C": "cpusaiot", "%E": "reason"}
_ENDED = "CA,CD,F,TO,NF,PR,BF,DL,OOM,RQ"
_IDS_AT_ONCE = 2000

Rows = list[Record[dict[str, str]]]


class Slurm:
    """Every method raises SourceDown if its command fails."""

    def __init__(self, context: Context) -> None:
        cluster, users = context.options["cluster"], context.options["user"]
        self._cluster = [f"--clusters={cluster}"] if cluster else []
        self._users = [f"--user={','.join(users)}"] if users else []

    def settings(self) -> dict[str, str]:
        shown = self._run("scontrol", "show", "config")
        return dict(re.findall(r"^(\w+) += (.*?) *$", shown, re.MULTILINE))

    def queue(self) -> Rows:
        """Jobs that have ended too, for the few minutes that Slurm remembers them."""
        fields = ",".join(f"{field}:{_BETWEEN_CELLS}" for field in _SQUEUE)[:-1] + _AFTER_ROW
        shown = self._run(
            "squeue", "--noheader", "--all", "--array", "--states=all", f"--Format={fields}", *self._users
        )
        return _rows("squeue", shown.split(f"{_AFTER_ROW}\n"), list(_SQUEUE.values()))

    def nodes(self) -> Rows:
        shown = self._run(
            "sinfo", "--noheader", "--all", "--Node", f"--format={_BETWEEN_CELLS.join(_SINFO)}{_AFTER_ROW}"
        )
        return _rows("sinfo", shown.split(f"{_AFTER_ROW}\n"), list(_SINFO.values()))

    def ended_between(self, since: float, until: float | None) -> Rows:
        start, end = (
            f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S}" if time else "now" for time in (since, until)
        )
        return self._account(f"--starttime={start}", f"--endtime={end}", f"--state={_ENDED}")

    def records_of(self, ids: Sequence[str]) -> Rows:
        """Only this way does sacct show a job that never became eligible."""
        groups = (ids[start : start + _IDS_AT_ONCE] for start in range(0, len(ids), _IDS_AT_ONCE))
        return [row for group in groups for row in self._account(f"--jobs={','.join(group)}")]

    def _account(self, *selection: str) -> Rows:
        form = ("--noheader", "--parsable2", f"--delimiter={_BETWEEN_CELLS}", f"--format={','.join(_SACCT)}")
        shown = self._run("sacct", "--duplicates", "--noconvert", *form, *(self._users or ["--allusers"]), *selection)
        # A line with no cells is the rest of a name that holds a line break.
        return _rows("sacct", [line for line in shown.split("\n") if _BETWEEN_CELLS in line], _SACCT)

    def _run(self, program: str, *arguments: str) -> str:
        # A user's own defaults, such as SQUEUE_USERS, would hide jobs or change the output.
        env = {
            name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SACCT_", "SINFO_"))
        }
        env |= {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "TZ": "UTC"}
        try:
            # In a session of its own, so that Ctrl-C lets the poll finish.
            done = subprocess.run(
                [program, *self._cluster, *arguments],
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT_S,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise Refused(f"{program} is not on the PATH; run this where Slurm's commands work") from None
        except subprocess.TimeoutExpired:
            raise SourceDown(f"{program} gave no answer in {_TIMEOUT_S} s") from None
        if done.returncode:
            said = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
            raise SourceDown(f"{program} failed: {said[-1][:300]}")
        return done.stdout


def _rows(program: str, lines: list[str], keys: Sequence[str]) -> Rows:
    """A row that is cut short lacks its last keys."""
    lines = [re.sub(r"\ACLUSTER: .*\n", "", line) for line in lines]  # the title that --clusters adds
    split = ((line, map(str.strip, line.split(_BETWEEN_CELLS, len(keys) - 1))) for line in lines if line)
    return [Record(dict(zip(keys, cells, strict=False)), program, raw=line.encode()) for line, cells in split]
