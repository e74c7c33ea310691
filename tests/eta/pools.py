"""Simulated pools of one-slot jobs: CI's pushes, which come more often by day, and a cluster's arrays."""

import heapq
import itertools
import math
import random
from collections import Counter

from tests.support import event

LINGER_S = 300
RUN_S = {"lint": 60, "unit": 300, "build": 600, "browser": 1500}


def pushes(rng, count):
    """The time, id and fields of each job, and how long it runs."""
    second = 0.0
    for push in range(count):
        second += rng.expovariate((1 + 0.6 * math.sin(second / 86400 * 2 * math.pi)) / 330)
        user = f"user-{int(rng.expovariate(0.3))}"
        for number in range(rng.choice([1, 3, 6, 20])):
            name = rng.choice(list(RUN_S))
            fields = {"name": name, "group_id": f"push-{push}", "attrs": {"user": user}}
            yield round(second), f"job-{push}-{number}", fields, round(RUN_S[name] * rng.lognormvariate(0, 0.25))


def arrays(rng, count):
    """Each has a new name, and a time limit that says little about its runs."""
    second, usual_s = 0.0, [rng.lognormvariate(6.5, 1) for _ in range(40)]
    for array in range(count):
        second += rng.expovariate(1 / 900)
        user = int(rng.expovariate(0.15)) % len(usual_s)
        mean_s, limit_s = usual_s[user] * rng.lognormvariate(0, 0.6), 3600 * rng.choice([12, 24, 72, 72])
        fields = {"name": f"run-{array}", "attrs": {"user": f"user-{user}", "time_limit_s": str(limit_s)}}
        for number in range(rng.choices([1, 10, 60, 300], [80, 12, 6, 2])[0]):
            yield (
                round(second),
                f"{array}_{number}",
                fields,
                min(1 + round(mean_s * rng.lognormvariate(0, 0.4)), limit_s),
            )


def simulate(seed, count, *, jobs=pushes, size=20, per_user=math.inf, fair=False, boot_s=None, system="ci"):
    """The events of jobs that are served in order of arrival or, if `fair`, first to the user who runs the fewest.

    With `boot_s`, workers boot for the jobs that wait, up to `size`.
    """
    rng, order = random.Random(seed), itertools.count()
    agenda = [(job[0], next(order), "comes", job) for job in jobs(rng, count)]
    events = [event(0, "p", kind="pool", note="max_slots", value=size, system=system)]
    queue, running, booting = [], Counter(), 0
    idle = {} if boot_s else dict.fromkeys(map(str, range(size)), 0)

    def record(id, state, **fields):
        events.append(event(second, id, state, pool="p", system=system, **fields))

    def plan(after_s, what, subject):
        heapq.heappush(agenda, (second + after_s, next(order), what, subject))

    while agenda:
        second, _, what, subject = heapq.heappop(agenda)
        if what == "comes":
            queue.append(subject)
            record(subject[1], "queued", **subject[2])
        elif what == "ends":
            id, user, host = subject
            record(id, "completed")
            running[user] -= 1
            idle[host] = second
            plan(LINGER_S, "lingered", host)
        elif what == "booted":
            record(subject, "running", kind="worker")
            booting -= 1
            idle[subject] = second
            plan(LINGER_S, "lingered", subject)
        elif boot_s and idle.get(subject) == second - LINGER_S:
            record(subject, "stopped", kind="worker")
            del idle[subject]
        for job in sorted(queue, key=lambda job: fair * running[job[2]["attrs"]["user"]]) if idle else []:
            _, id, fields, run_s = job
            if idle and running[user := fields["attrs"]["user"]] < per_user:
                host, _ = idle.popitem()
                queue.remove(job)
                running[user] += 1
                record(id, "running", host=host)
                plan(run_s, "ends", (id, user, host))
        while boot_s and booting < min(len(queue), size - running.total() - len(idle)):
            booting += 1
            record(host := f"vm-{next(order)}", "requested", kind="worker")
            plan(round(boot_s * rng.lognormvariate(0, 0.2)), "booted", host)
    return events
