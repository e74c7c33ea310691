"""Where the consumer's own CPU goes: each step alone, in microseconds an event."""

import gc
import json
import time

from benchmarks import fleet
from benchmarks.measuring import Result, in_turns
from lifecycle._store.rows import attempt_rows
from lifecycle._wire.lines import fact_of
from lifecycle.fold import _fold_facts


def measure(lab):
    store = lab.store(lab.settings())
    lines = fleet.event_lines(store, 0, 6000).splitlines()
    histories = {}
    for fact in map(fact_of, lines):
        histories.setdefault(fact.entity, []).append(fact)

    steps = {
        "`json.loads`, as the bare loop does": lambda: [json.loads(line) and None for line in lines],
        "Parsing, validating and the canonical form": lambda: [fact_of(line) for line in lines],
        "The fold": lambda: [list(_fold_facts(facts)) for facts in histories.values()],
        "The fold and the attempt's row": lambda: [attempt_rows(facts) for facts in histories.values()],
        "All of the consumer's Python, without Kafka": lambda: store.ingest(map(fact_of, lines)),
    }

    def cost_us(step):
        started = time.process_time()
        step()
        return (time.process_time() - started) / len(lines) * 1e6

    gc.disable()
    try:
        costs_us = in_turns(5, *(lambda step=step: cost_us(step) for step in steps.values()))
    finally:
        gc.enable()
    for what, cost in zip(steps, costs_us, strict=True):
        yield Result(what, f"{cost:.1f} µs")
