"""What one emit costs its host, beside one OpenTelemetry span with the same attributes."""

import functools
import json
import sys
import time
from typing import NamedTuple

from benchmarks.measuring import at_most, in_turns, run, shown

CALLS = 50_000
# A shared machine's speed can halve from one second to the next, so the two sides take short turns in one process.
CALLS_A_TURN = 500
_US = "{:.1f} µs"


class Costs(NamedTuple):
    cpu_share: float
    emit_us: float
    span_us: float
    emit_and_shipping_us: float
    emit_p99_us: float
    span_p99_us: float


def measure(lab):
    def child(**settings):
        return lambda: Costs(
            *json.loads(run([sys.executable, "-m", __name__], home=lab.new_folder(), **settings).output)
        )

    local, up, down = in_turns(
        5, child(), child(kafka=lab.kafka.bootstrap, topic="emitting"), child(kafka=lab.dead_address())
    )
    compare = functools.partial(at_most, form=_US)
    yield compare("CPU of one emit, against one span", local.emit_us, local.span_us, 0.3, known_miss=0.35)
    yield compare("The same with Kafka", up.emit_us, up.span_us, 0.3, known_miss=0.35)
    yield shown("The same, plus the shipping thread's work", up.emit_and_shipping_us, up.span_us, _US)
    yield compare("p99 of one emit with Kafka down, against a span's", down.emit_p99_us, down.span_p99_us, 1)
    yield shown("The same with Kafka up", up.emit_p99_us, up.span_p99_us, _US)


def _span():
    from opentelemetry.sdk.trace import TracerProvider

    # With no processor and no exporter: the least that a recorded span can cost.
    tracer = TracerProvider().get_tracer("ci")

    def call(id):
        attributes = {"system": "ci", "id": id, "pool": "linux", "name": "compile", "group_id": "push-9"}
        tracer.start_span("queued", attributes=attributes).end()

    return call


def _emit():
    from lifecycle import Tracer

    tracer = Tracer("ci", strict=True)
    tracer.job("first").queued()
    tracer.flush(3)

    def call(id):
        tracer.job(id, pool="linux", name="compile", group_id="push-9").queued()

    return call, lambda: tracer.flush(1)


def _costs():
    span, (emit, finish) = _span(), _emit()
    cpu_s, waits_s = {span: 0, emit: 0}, {span: [], emit: []}
    all_s = time.process_time()
    for first in range(0, CALLS, CALLS_A_TURN):
        ids = [f"build-{number}" for number in range(first, first + CALLS_A_TURN)]
        for call in (span, emit):
            started_s, stamps = time.thread_time(), [time.perf_counter()]
            for id in ids:
                call(id)
                stamps.append(time.perf_counter())
            cpu_s[call] += time.thread_time() - started_s
            waits_s[call] += map(float.__sub__, stamps[1:], stamps)
    finish()
    all_s = time.process_time() - all_s
    means_us = [total_s / CALLS * 1e6 for total_s in (cpu_s[emit], cpu_s[span], all_s - cpu_s[span])]
    p99s_us = [sorted(waits_s[call])[CALLS * 99 // 100] * 1e6 for call in (emit, span)]
    return Costs(cpu_s[emit] / cpu_s[span], *means_us, *p99s_us)


if __name__ == "__main__":
    print(json.dumps(_costs()))
