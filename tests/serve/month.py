"""Four simulated weeks of pushes from Monday 2 March 2026, with a regression, a flaky job and a bad host."""

import random

from tests.support import event

DAY, HOUR = 86400, 3600
SLOWER_FROM_DAY = 17


def month(system="builds"):
    """A push of `ann` at 09:00 waits for 10 minutes. Those of `bob`, at 11:00, 13:00, 15:00 and 17:00, wait for one."""
    rng = random.Random(1)
    yield event(0, "p", system=system, kind="pool", note="max_slots", value=3)
    for day in range(28):
        for hour in range(9, 18, 2):
            push, queued_s = f"push-{day}-{hour}", day * DAY + hour * HOUR
            attrs = {"user": "ann" if hour == 9 else "bob", "workflow": "main"}
            for name in ("compile", "lint", "browser"):
                host, started_s = f"host-{rng.randrange(4)}", queued_s + (600 if hour == 9 else 60)
                length_s = {"compile": 3600 if day >= SLOWER_FROM_DAY else 1800}.get(name, 360)
                fails = (name == "lint" and host == "host-3") or (name == "browser" and rng.random() < 0.15)
                job = {"system": system, "id": f"{push}.{name}"}
                fields = job | {"pool": "p", "name": name, "group_id": push, "attrs": attrs}
                yield event(queued_s, state="queued", **fields)
                yield event(started_s, state="running", host=host, **job)
                yield event(started_s + length_s, state="completed", outcome="failure" if fails else "success", **job)
                if fails:
                    yield event(started_s + 400, state="running", attempt=2, host="host-0", **fields)
                    yield event(started_s + 760, state="completed", attempt=2, outcome="success", **job)
    # The pool is full, and one job still waits.
    late = {"system": system, "pool": "p"}
    yield event(28 * DAY - 2 * HOUR, "hog", "running", slots=3, attrs={"user": "cy"}, **late)
    yield event(28 * DAY - HOUR, "waiting", "queued", **late)
    yield event(0, "*", system=system, kind="pool", note="covered", attrs={"until": "2026-03-30T00:00:00Z"})
