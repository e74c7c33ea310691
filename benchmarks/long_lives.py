"""Long histories, all simulated: a device that reboots between jobs, and a job of many steps.

One more event: a running process stores it as a batch of its own, as a consumer does, in turns for a device that has
200,000 events and for a new one. The figures are the mean wall times of 40 each.

Growth: a new process opens an embedded store and is asked the same question twice. The figures are the second answer's
CPU time and the process's peak memory, so both include ClickHouse's work, and both a part that does not grow.
"""

import contextlib
import os
import sys
import time
from datetime import UTC, datetime, timedelta

from benchmarks.measuring import at_most, run
from lifecycle import Event

_START = datetime(2025, 1, 1, tzinfo=UTC)
_REBOOT = ("requested", "running", "stopping", "stopped")
_ROUNDS = 40
_LINEAR = 10
_PAGE = "/pool?system=ci&pool=lab&since=2025-01-01"


def measure(lab):
    events, size = lab.scaled(200_000), lab.scaled(20_000)
    yield _one_more(lab, "embedded", {"home": lab.new_folder()}, events)
    yield _one_more(lab, "on a server", lab.settings(), events)
    for what, history, questions in (
        (f"a job of {size:,} steps", _steps, ["report latency --by step", _PAGE]),
        (f"{size:,} jobs and as many reboots of their host", _jobs_and_reboots, ["report idle"]),
    ):
        homes = [_filled(lab, history(each)) for each in (size // 10, size)]
        for question in questions:
            small, large = (run([sys.executable, "-m", __name__, question], home=home) for home in homes)
            name = "the pool's page" if question == _PAGE else f"`{question}`"
            cpu_s = float(large.output), float(small.output)
            yield at_most(f"CPU of {name} with {what}, against a tenth", *cpu_s, _LINEAR, "{:.2f} s")
            yield at_most("Its peak memory", large.peak_mib, small.peak_mib, _LINEAR, "{:,.0f} MiB")


def _event(seconds, id, state, **fields):
    return Event(time=_START + timedelta(seconds=seconds), system="ci", id=id, state=state, pool="lab", **fields)


def _of_device(id, number):
    return _event(60 * number, id, _REBOOT[number % 4], kind="worker")


def _steps(steps):
    yield _event(0, "job", "queued")
    yield from (_event(1 + step, "job", "running", step=f"test {step}") for step in range(steps))
    yield _event(1 + steps, "job", "completed")


def _jobs_and_reboots(jobs):
    for job in range(jobs):
        yield from (_of_device("dut", 4 * job + number) for number in range(4))
        for seconds, state in ((0, "queued"), (70, "running"), (110, "completed")):
            yield _event(240 * job + seconds, f"job-{job}", state, host="dut")


def _filled(lab, events):
    home = lab.new_folder()
    with contextlib.closing(lab.store({"home": home})) as store:
        store.ingest(events)
    return home


def _one_more(lab, where, settings, events):
    with contextlib.closing(lab.store(settings)) as store:
        store.ingest(_of_device("dut", number) for number in range(events))
        spent_s = [0, 0]
        for number in range(events, events + _ROUNDS):
            for side, id in enumerate(("dut", f"new-{number}")):
                batch, started = [_of_device(id, number)], time.perf_counter()
                store.ingest(batch)
                spent_s[side] += time.perf_counter() - started
        if store.value("SELECT count() FROM stages WHERE id = 'dut'") < events + _ROUNDS - 1:
            raise RuntimeError("the device lacks some of its stages")
    old_ms, new_ms = (1000 * seconds / _ROUNDS for seconds in spent_s)
    return at_most(f"One more event of a device that has {events:,}, {where}", old_ms, new_ms, 3, "{:.0f} ms")


def _second_answer_cpu_s(question):
    from lifecycle._cli import main
    from tests.serve.server import ServeHere

    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(stack.enter_context(open(os.devnull, "w"))))
        server = stack.enter_context(ServeHere(os.environ["LIFECYCLE_HOME"])) if question == _PAGE else None
        for _ in range(2):
            started = time.process_time()
            if server:
                server.get(question).raise_for_status()
            else:
                main([*question.split(), "--format", "csv"], standalone_mode=False)
        return time.process_time() - started


if __name__ == "__main__":
    print(_second_answer_cpu_s(sys.argv[1]))
