"""A small synthetic history that uses every kind and field, and gives every report a row."""

from datetime import timedelta

from tests.support import at

NOW = at(4 * 3600)


def emit_sample(tracer):
    pool = tracer.pool("linux")
    pool.max_slots(4, at=at(0)).reported_pending(7, at=at(50)).error("quota", at=at(60)).change("v2", at=at(5000))
    worker = tracer.worker("vm-1", pool="linux", slots=2, attrs={"region": "east"})
    worker.requested(at=at(0)).running(at=at(100)).stopping(at=at(9000)).stopped(at=at(9100))
    worker.resource("nic-1", name="nic").running(at=at(10))
    tracer.worker("vm-2", pool="linux").requested(at=at(0))
    tracer.loop("scan", id="pass-1").running(at=at(0)).completed(at=at(3))

    build = tracer.job(17, pool="linux", name="compile é", group_id="push", url="https://example.org/17", slots=2)
    build.queued(at=at(1)).assigned(at=at(3000), host="vm-1", step="Reset", seq=1).provisioned(at=at(3010))
    build.running(at=at(3020.5)).note("cache", at=at(3030), value=0.5).suspended(at=at(3040)).running(at=at(3050))
    build.killing(at=at(3100)).killed(at=at(3400), reason="it's\tslow", approximate=True)
    build.retry().queued(at=at(3150)).running(at=at(3200)).finishing(at=at(6000)).completed(
        at=at(6001), outcome="success"
    )
    test = tracer.job("test", pool="linux", group_id="push", needs=[17], deadline=NOW + timedelta(days=1))
    test.blocked(at=at(1), runs_as={"system": "slurm", "id": 5, "attempt": 1}, source="sched").queued(at=at(6001))
    tracer.job("late").running(at=at(5))
    tracer.job("typo").queued(at=at(0), atempt=2)
