"""How `run()` and a loop's pass end, by what happened in the block."""

import asyncio
import concurrent.futures
import functools
import subprocess
import sys
import threading

import pytest

from lifecycle import InvalidEvent, Tracer, testing
from tests.support import at, event


@pytest.fixture
def tracer():
    return Tracer("ci")


@pytest.fixture
def ends():
    """Gives a function for the state, outcome and reason of each attempt so far."""
    with testing.capture() as events:
        yield lambda: [(each.state, each.outcome, each.reason) for each in testing.attempts(events)]


@pytest.mark.parametrize(
    ("error", "state", "outcome", "reason"),
    [
        (KeyError("k"), "completed", "failure", "KeyError: 'k'"),
        (SystemExit(0), "completed", "success", ""),
        (SystemExit(3), "completed", "failure", "SystemExit: 3"),
        (ValueError("\udc80" + "x" * 10**6), "completed", "failure", ("ValueError: \\udc80" + "x" * 1000)[:1000]),
        (KeyboardInterrupt(), "killed", "cancellation", "KeyboardInterrupt"),
        (asyncio.CancelledError(), "killed", "cancellation", "CancelledError"),
        (concurrent.futures.CancelledError(), "killed", "cancellation", "CancelledError"),
        (TimeoutError(), "killed", "timeout", "TimeoutError"),
        (
            subprocess.TimeoutExpired("x", 1),
            "killed",
            "timeout",
            "TimeoutExpired: Command 'x' timed out after 1 seconds",
        ),
        (SystemExit(""), "completed", "failure", "SystemExit"),
        *[
            (error := subprocess.CalledProcessError(status, "x"), state, outcome, f"CalledProcessError: {error}")
            for status, state, outcome in [(-15, "killed", "cancellation"), (-9, "completed", "failure")]
        ],
        (ExceptionGroup("g", [TimeoutError()]), "killed", "timeout", "ExceptionGroup: g (1 sub-exception)"),
        (
            ExceptionGroup("g", [TimeoutError(), OSError()]),
            "completed",
            "failure",
            "ExceptionGroup: g (2 sub-exceptions)",
        ),
    ],
    ids=range(14),
)
def test_run_and_loop_record_an_exception_and_raise_it_again(tracer, ends, error, state, outcome, reason):
    for block in (tracer.job("j").run(), tracer.loop("scan")):
        with pytest.raises(type(error)) as raised, block:
            raise error
        assert raised.value is error
    assert ends() == [(state, outcome, reason), ("completed", outcome, reason)]


def test_run_leaves_the_end_to_a_block_that_states_one(tracer):
    with testing.capture() as events, tracer.job("j").run() as job:
        job.killed()
    assert [each.state for each in events] == ["running", "killed"]


def test_a_job_that_was_being_killed_ends_as_killed(tracer, ends):
    with tracer.job("a").run() as job:
        job.killing()
    with tracer.job("b").run() as job:
        job.killing(outcome="timeout", reason="limit").finishing()
    with pytest.raises(OSError, match="pipe"), tracer.job("c").run() as job:  # noqa: PT012
        job.killing()
        raise OSError("pipe")
    with tracer.job("d").run():
        canceller = threading.Thread(target=Tracer("ci").job("d").killing)
        canceller.start()
        canceller.join()
    with tracer.job("e").queued().killing(reason="just before").run():
        pass
    with job.retry().run():
        pass
    assert ends() == [
        ("killed", "cancellation", ""),
        ("killed", "timeout", "limit"),
        ("killed", "cancellation", "OSError: pipe"),
        ("completed", "success", ""),
        ("killed", "cancellation", ""),
        ("killed", "cancellation", "just before"),
    ]


def test_a_stated_failure_that_is_rejected_does_not_become_a_success(tracer, ends):
    with tracer.job("j").run() as job, pytest.raises(InvalidEvent):
        job.completed(outcome="failure", at="yesterday")
    assert ends() == [("completed", "failure", "")]


def test_async_with_records_a_success_a_cancellation_and_a_timeout(tracer, ends):
    async def work(block, limit_s=None, length_s=3600):
        async with block, asyncio.timeout(limit_s):
            await asyncio.sleep(length_s)

    async def main():
        await work(tracer.job("a").run(), length_s=0)
        tasks = [asyncio.create_task(work(block)) for block in (tracer.job("b").run(), tracer.loop("scan"))]
        await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, work(tracer.job("c").run(), limit_s=0), return_exceptions=True)

    asyncio.run(main())
    assert ends() == [
        ("completed", "success", ""),
        ("killed", "cancellation", "CancelledError"),
        ("killed", "timeout", "TimeoutError"),
        ("completed", "cancellation", "CancelledError"),
    ]


def test_as_a_decorator_run_lasts_while_the_body_runs(tracer, ends):
    def function():
        raise KeyError

    async def coroutine():
        raise KeyError

    def generator():
        yield 1
        raise KeyError

    async def async_generator():
        yield 1
        raise KeyError

    async def read(items):
        return [item async for item in items]

    wrapped = functools.wraps(coroutine)(lambda: coroutine())
    runners = [(function, None), (coroutine, asyncio.run), (wrapped, asyncio.run), (generator, list)]
    for id, (body, run) in enumerate([*runners, (async_generator, lambda items: asyncio.run(read(items)))]):
        decorated = tracer.job(id).run()(body)
        assert decorated.__name__ == body.__name__
        with pytest.raises(KeyError):
            run(decorated())
    assert tracer.job("sum").run()(lambda a, b: a + b)(1, b=2) == 3
    assert ends() == [("completed", "failure", "KeyError")] * 5 + [("completed", "success", "")]


def test_only_the_process_that_entered_a_block_ends_it(ends):
    code = "import os, sys; from lifecycle import Tracer; tracer = Tracer('ci')\n"
    code += "with tracer.job('j').run(), tracer.loop('scan'):\n"
    code += "    if not os.fork(): sys.exit()\n"
    code += "    os.wait(); sys.exit(3)"
    with testing.capture() as events:
        assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 3
    assert [each.outcome for each in events] == [None, None, "failure", "failure"]
    assert ends() == []


def test_each_pass_of_a_loop_counts_even_with_one_handle(tracer):
    kept = tracer.loop("scan", attrs={"a": 1})
    with testing.capture() as events:
        for loop in (tracer.loop("scan", attrs={"a": 1}), tracer.loop("scan", attrs={"a": 1}), kept, kept):
            with loop:
                pass
    assert [(a.name, a.attrs, a.outcome) for a in testing.attempts(events)] == [("scan", {"a": "1"}, "success")] * 4


def test_an_end_of_unknown_time(tracer, quick_cli):
    with testing.capture() as events:
        tracer.job("j").running(at=at(0), time_unknown=False).completed(at=at(5), time_unknown=True, source="reaper")
        tracer.worker("w").running(at=at(0)).stopped(at=at(5), time_unknown=True)
        quick_cli("emit", "killed", "k", "--system", "ci", "--time-unknown", "--at", at(5).isoformat())
        with pytest.raises(InvalidEvent, match="time_unknown"):
            tracer.job("j").queued(time_unknown=True)
    unknown = {"approximate": True, "note": "time_unknown"}
    assert events[1] == event(5, "j", "completed", source="reaper", **unknown)
    assert events[4] == event(5, "k", "killed", source="ci", **unknown)
    assert ["end_unknown" in each.flags for each in testing.attempts(events)] == [True] * 3
    assert "is for completed" in quick_cli("emit", "queued", "j", "--time-unknown", status=2).stderr
