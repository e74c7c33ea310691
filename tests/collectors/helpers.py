"""Run a collector with no store, and look at what its events fold to."""

from collections import defaultdict
from pathlib import Path

from lifecycle.collectors import Reject, Source
from lifecycle.events import Event
from lifecycle.fold import fold

FIXTURES = Path(__file__).parent.parent / "fixtures"


def text_source(text, name="input", encoding=None):
    return Source(name, data=text if isinstance(text, bytes) else text.encode(), encoding=encoding)


def collect(collector, *sources, tz="UTC", **options):
    """The events, the rejects and the context of one import."""
    context = collector.context(tz=tz, **options)
    items = list(collector.collect(*sources, context=context))
    events = [item for item in items if isinstance(item, Event)]
    return events, [item for item in items if isinstance(item, Reject)], context


def attempts(events, kind="job"):
    """The folded attempts of one kind, by (id, attempt)."""
    by_id = defaultdict(list)
    for event in events:
        if event.kind == kind:
            by_id[event.id].append(event)
    return {(id, attempt.attempt): attempt for id, history in by_id.items() for attempt in fold(history)}


def stages(events, kind="job"):
    """Each attempt's (stage, seconds), by (id, attempt). Seconds are None while a stage is open."""
    return {
        key: [(stage.stage, stage.seconds) for stage in attempt.stages]
        for key, attempt in attempts(events, kind).items()
    }
