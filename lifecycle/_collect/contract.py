"""What every collector must do, as one check for its own tests."""

from __future__ import annotations

import contextlib
import json
import os
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lifecycle._base.errors import LifecycleError
from lifecycle._wire.rejects import Reject
from lifecycle.events import Event
from lifecycle.fold import fold

from .collector import Collector
from .source import Source

_Attempts = dict[tuple[str, str, int], object]


def check_collector(
    collector: Collector,
    *samples: str | os.PathLike[str],
    header_lines: int | None = None,
    watch: Mapping[str, Any] | None = None,
    **settings: Any,
) -> None:
    """Raise AssertionError unless the collector keeps its contract on these good files or folders.

    - Repeats: importing them again, even into a store that has them, gives the same events.
    - Order: their order changes no attempt. Nor does that of the lines after the first `header_lines`, if given.
    - Truncation: a file cut anywhere gives events, rejects or a refusal, and never a crash.
    - Import equals watch: a watcher with the options in `watch`, which sees the same, gives the same stages and
      outcomes, and its next poll nothing new.

    `settings` go to `Collector.context`; `tz` is UTC unless given.
    """
    settings = {"tz": "UTC", **settings}

    def imported(*sources: Source | str | os.PathLike[str], history: Iterable[Event] = ()) -> set[Event]:
        context = collector.context(**settings)
        context.history = list(history)
        events = _events(collector.collect(*sources, context=context))
        _expect("good samples must not be refused", context.refusals, [])
        return events

    events = imported(*samples)
    _expect("the samples must give events", bool(events), True)
    _expect("a repeated import must give the same events", imported(*samples), events)
    _expect("an import into a store that has it must add nothing", imported(*samples, history=events) - events, set())
    _expect("records given twice must count once", _attempts(imported(*samples, *samples)), _attempts(events))
    _expect("the order of files must not matter", _attempts(imported(*reversed(samples))), _attempts(events))
    for sample in (Path(sample) for sample in samples if Path(sample).is_file()):
        data, chance = sample.read_bytes(), random.Random(0)
        others = [other for other in samples if Path(other) != sample]
        if header_lines is not None:
            lines = [line + b"\n" for line in data.splitlines()]
            lines[header_lines:] = chance.sample(lines[header_lines:], len(lines) - header_lines)
            shuffled = imported(Source(sample.name, data=b"".join(lines)), *others)
            _expect("the order of lines must not matter", _attempts(shuffled), _attempts(events))
        for size in chance.sample(range(len(data)), min(len(data), 25)):
            with contextlib.suppress(LifecycleError):
                list(collector.collect(Source(sample.name, data=data[:size]), context=collector.context(**settings)))
    if watch is not None:
        assert collector.watch is not None
        context, state = collector.context(**settings, **watch), dict[str, Any]()
        watched = _events([*collector.watch.poll(context, state), *context.rejects])
        _expect("a watcher must see what an import does", _attempts(watched), _attempts(events))
        again = _events([*collector.watch.poll(context, json.loads(json.dumps(state))), *context.rejects])
        _expect("a poll that sees no change must add nothing", {each for each in again - watched if each.state}, set())


def _events(items: Iterable[Event | Reject]) -> set[Event]:
    items = list(items)
    _expect("good samples must give no reject", [item for item in items if isinstance(item, Reject)], [])
    return {item for item in items if isinstance(item, Event)}


def _attempts(events: Iterable[Event]) -> _Attempts:
    histories = defaultdict(list)
    for event in events:
        if event.kind != "pool":
            histories[event.kind, event.id].append(event)
    return {
        (*key, each.attempt): ([(stage.stage, stage.start_time) for stage in each.stages], each.end_time, each.outcome)
        for key, history in histories.items()
        for each in fold(history)
    }


def _expect(rule: str, found: Any, wanted: Any) -> None:
    if found != wanted:
        if isinstance(wanted, dict):
            key = min(key for key in found.keys() | wanted.keys() if found.get(key) != wanted.get(key))
            found, wanted = (key, found.get(key)), wanted.get(key)
        raise AssertionError(f"{rule}: found {found!r:.1000}, and not {wanted!r:.1000}")
