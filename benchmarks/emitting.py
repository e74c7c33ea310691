"""What one emit costs its host, beside one OpenTelemetry span with the same attributes."""

import json
import sys
import time

from benchmarks.measuring import Result, at_most, in_turns, run

CALLS = 50_000


def measure(lab):
    def child(what, **settings):
        def work():
            cost = run([sys.executable, "-m", __name__, what], home=lab.new_folder(), **settings)
            return json.loads(cost.output)

        return work

    up = {"kafka": lab.kafka.bootstrap, "topic": "emitting"}
    down = {"kafka": lab.dead_address()}
    span, local, shipped, waiting = in_turns(
        5, child("span"), child("emit"), child("emit", **up), child("emit", **down)
    )
    yield at_most("CPU of one emit, against one span", local[0], span[0], 0.5, "{:.1f} µs")
    yield at_most("The same with Kafka", shipped[0], span[0], 0.5, "{:.1f} µs")
    yield Result(*at_most("The same, plus the shipping thread's work", shipped[2], span[2], 1, "{:.1f} µs")[:4])
    yield at_most("p99 of one emit with Kafka down, against a span's", waiting[1], span[1], 1, "{:.1f} µs")
    yield Result(*at_most("The same, against an emit's with Kafka up", waiting[1], shipped[1], 1, "{:.1f} µs")[:4])


def _span():
    from opentelemetry.sdk.trace import TracerProvider

    # With no processor and no exporter: the least that a recorded span can cost.
    tracer = TracerProvider().get_tracer("ci")

    def call(id):
        attributes = {"system": "ci", "id": id, "pool": "linux", "name": "compile", "group_id": "push-9"}
        tracer.start_span("queued", attributes=attributes).end()

    return call, lambda: None


def _emit():
    from lifecycle import Tracer

    tracer = Tracer("ci", strict=True)
    tracer.job("first").queued()
    tracer.flush(3)

    def call(id):
        tracer.job(id, pool="linux", name="compile", group_id="push-9").queued()

    return call, lambda: tracer.flush(1)


if __name__ == "__main__":
    call, finish = {"span": _span, "emit": _emit}[sys.argv[1]]()
    ids = [f"build-{number}" for number in range(CALLS)]
    stamps = [time.perf_counter()]
    own_s, all_s = time.thread_time(), time.process_time()
    for id in ids:
        call(id)
        stamps.append(time.perf_counter())
    own_s = time.thread_time() - own_s
    finish()
    all_s = time.process_time() - all_s
    waits = sorted(map(float.__sub__, stamps[1:], stamps))
    print(json.dumps([own_s / CALLS * 1e6, waits[CALLS * 99 // 100] * 1e6, all_s / CALLS * 1e6]))
