"""What the simulated schedulers have in common: a queue, and writing down what happens."""

import json
from datetime import timedelta

import simpy

from tests.support import START


class Simulation:
    """A subclass takes jobs from `queue`, and passes each to `execute`."""

    def __init__(self, jobs, size):
        self.env, self.size, self.jobs = simpy.Environment(), size, jobs
        self.queue, self.queued_at, self.waits, self.log = [], {}, {}, []
        self.done = {job.id: self.env.event() for job in jobs}
        self.changed = self.env.event()
        self.note("pool", "main", note="max_slots", value=size)
        for job in jobs:
            self.env.process(self._submit(job))

    def run(self):
        self.env.run(self.env.all_of(self.done.values()))
        return self

    def note(self, kind, id, **fields):
        self.log.append((self.env.now, {"kind": kind, "id": id} | fields))

    def wake(self):
        self.changed.succeed()
        self.changed = self.env.event()

    def execute(self, job, host=None):
        self.waits[job.id] = self.env.now - self.queued_at[job]
        self.note("job", job.id, state="running", **{"host": host} if host else {})
        yield self.env.timeout(job.run)
        self.note("job", job.id, state="completed", outcome="success")
        self.done[job.id].succeed()

    def lines(self, system, start=START):
        """The record, as event lines."""
        for seconds, fields in self.log:
            time = (start + timedelta(seconds=seconds)).isoformat()
            yield json.dumps({"time": time, "system": system} | fields).encode()

    def _submit(self, job):
        yield self.env.timeout(job.submit)
        attrs = {"user": job.user, "priority": job.priority} | ({"time_limit_s": job.limit} if job.limit else {})
        fields = {"pool": "main", "slots": job.slots, "attrs": {key: str(value) for key, value in attrs.items()}}
        fields |= {"group_id": job.group, "name": job.name} if job.group else {}
        if job.needs:
            self.note("job", job.id, state="blocked", needs=job.needs)
            yield self.env.all_of([self.done[id] for id in job.needs])
        self.note("job", job.id, state="queued", **fields)
        self.queued_at[job] = self.env.now
        self.queue.append(job)
        self.wake()
