"""`import slurm`: read each file's records, bring those of one job together, and give each run's events."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any

from lifecycle.events import Event

from .. import Context, Record, Refused, Reject, Source
from . import forms, sinfo
from .attempts import Job, about, sort_into_jobs
from .coverage import Export, Hosts
from .rows import RowReader
from .runs import ENDS, STEP, Run, given_up, recorded, suspension, to_events
from .spool import open_spool
from .unlisted import Unlisted

_JOBS_AT_ONCE = 10_000


def read(sources: Sequence[Source], context: Context) -> Iterator[Event | Reject]:
    """A file that is refused gives no events at all."""
    exports: list[Export] = []
    hosts = Hosts()
    with open_spool() as spool:
        for source in sources:
            with context.reading(source):
                if not forms.is_json(source) and (layout := sinfo.find_layout(source.head)):
                    yield from sinfo.read(source, layout, context)
                elif source.head.strip():
                    file = _File(source, context, hosts, len(exports))
                    spool.add(file.runs())
                    exports += file.exports
        for export in exports:
            export.state_period()
        newest, unlisted = max((export.newest for export in exports), default=0), Unlisted(context, exports)
        runs_of_each_id = spool.jobs()
        while batch := {runs[0].id: runs for runs in islice(runs_of_each_id, _JOBS_AT_ONCE)}:
            for job in sort_into_jobs(context, batch):
                yield from _events(context, job, newest, unlisted)
        yield from unlisted.ends_of_stored()
        if spool.lone_steps:
            context.remark(f"Steps left out, since their job has no usable record: {spool.lone_steps:,}.")
    hosts.state_sharing(context)


def _events(context: Context, job: Job, newest: float, unlisted: Unlisted) -> list[Event | Reject]:
    events: list[Event | Reject] = []
    for run, attempt in job.runs:
        # A file does not say when it was made, only that this was after all that it records.
        marks = recorded(run, newest if run.reason == "BeginTime" else time.time())
        attempt.last_change_s = max(attempt.last_change_s, marks[-1].time)
        if run.lost:
            context.remark("ended at an unknown time, so its last stage is left out of the figures", counting="job")
        gone = unlisted.end_of(job, run, attempt.number, marks[-1])
        if run.state == "RUNNING" and not gone and _is_runaway(run, newest):
            context.warn(
                "is listed as running more than a day past its time limit, and counts as busy. Slurm may have lost "
                "its end (see `sacctmgr show runawayjobs`); `lifecycle close-lost` ends it here",
                counting="job",
            )
        if run.state == "SUSPENDED":
            context.remark("was suspended, and counts as running, since sacct does not say since when", counting="job")
        if "resized" in run.about["attrs"]:
            context.remark("changed its size, and has its mean number of CPUs for the whole run", counting="job")
        # A watcher knows when.
        if run.suspended_s and not any(e.attempt == attempt.number and e.state == "suspended" for e in job.stored):
            context.remark("was suspended; sacct gives only the total, which is put mid-run", counting="job")
            marks = [*suspension(run), *marks]
        described = about(run, job.use)
        if job.stored:
            described = described | {"seq": job.seq(run, attempt.number, marks[-1])}
        events += to_events(context, job.id, attempt.number, marks, described, run.origin)
        if gone:
            events += to_events(context, job.id, attempt.number, gone, {}, run.origin)
    known = job.numbers.known
    for attempt in sorted(known, key=attrgetter("first_s"))[:-1] if len(known) > 1 else ():
        if attempt.end_s is None:
            context.remark("was requeued, but its end is not recorded; use sacct --duplicates", counting="run")
            events += to_events(context, job.id, attempt.number, [given_up("", attempt.last_change_s)], {}, "")
    return events


def _is_runaway(run: Run, newest: float) -> bool:
    limit_s = run.about["attrs"].get("time_limit_s")
    return bool(limit_s and run.start and newest - run.start > int(limit_s) + 86400)


class _File:
    def __init__(self, source: Source, context: Context, hosts: Hosts, exports_before: int) -> None:
        self._exports_before = exports_before
        self._name, self._context, self._hosts = source.name, context, hosts
        self._memory: dict[str, Any] = {"is_wanted": True}
        self._form, self._rows = forms.form_of(source, context, self._memory), RowReader(context)
        self.exports = [self._new_export()]
        """Several, where files were joined: nothing says that they leave no gap."""

    def runs(self) -> Iterator[Run]:
        for run in self._context.convert_in_parallel(self._form.records, self._convert, self._memory):
            if run is None:
                if self.exports[-1].newest:
                    self.exports.append(self._new_export())
                continue
            if run.state != STEP:
                self.exports[-1].add(run)
                if run.state not in ENDS:
                    run.exports = (self._exports_before + len(self.exports) - 1,)
                if run.about["host"] and run.about["pool"]:
                    self._hosts.add(run.about["host"], run.about["pool"])
            yield run

    def _new_export(self) -> Export:
        return Export(self._context, self._name, only_ended=self._form.only_ended)

    def _convert(self, record: Record[Any]) -> Sequence[Run | None]:
        """None stands between two exports."""
        if (rows := self._form.to_rows(record.value)) is None:
            return [None]
        runs: list[Run] = []
        for row in rows:
            if "." not in row["jobid"]:
                self._memory["is_wanted"] = self._takes_cluster(row)
            if self._memory["is_wanted"]:
                runs += self._rows.runs(row, record.origin)
        return runs

    def _takes_cluster(self, row: dict[str, str]) -> bool:
        wanted = self._context.options["cluster"]
        cluster = row["cluster"] = row.get("cluster") or wanted or ""
        if wanted is not None and wanted != cluster:
            self._context.remark(f"not of the cluster {wanted}, and left out", counting="record")
            return False
        try:
            self._context.cluster(cluster)
        except Refused as refusal:
            raise Refused(f"{refusal}, as in --cluster {cluster} --system {cluster}") from None
        return True
