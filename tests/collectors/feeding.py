"""Feed a collector as its users do: an import at a time, a poll at a time, and with real records."""

import json

import pytest

from lifecycle.collectors import Reject
from lifecycle.events import Event

from .helpers import stages


def figures(events, *names):
    """The count and the mean, in seconds, of each of these stages that has ended."""
    lengths = [stage for each in stages(events).values() for stage in each if stage[1] is not None]
    found = [[seconds for stage, seconds in lengths if stage == name] for name in names]
    return [(len(each), round(sum(each) / max(len(each), 1), 3)) for each in found]


class Polls:
    """A watcher that is restarted before each poll, so that only its saved state carries over."""

    def __init__(self, collector, tz="UTC", **options):
        self.collector, self.options = collector, {"tz": tz, **options}
        self.state, self.events, self.rejects, self.last_poll = "{}", [], [], None

    def poll(self):
        """Gives this poll's events."""
        self.context, state = self.collector.context(**self.options), json.loads(self.state)
        self.context.last_poll = self.last_poll
        items = [*self.collector.watch.poll(self.context, state), *self.context.rejects]
        self.state = json.dumps(state)
        self.rejects += [item for item in items if isinstance(item, Reject)]
        self.events += (events := [item for item in items if isinstance(item, Event)])
        return events


def import_in_turn(collector, *sources, tz="UTC", **options):
    """The events of one import for each source, into one store."""
    history = []
    for source in sources:
        context = collector.context(tz=tz, **options)
        context.history = list(history)
        history += collector.collect(source, context=context)
    return history


def real_samples(shared_data, system):
    """They are in a folder beside LIFECYCLE_TEST_DATA."""
    if not (folder := shared_data.parent / "samples" / system).is_dir():
        pytest.skip(f"no real records of {system} here")
    return folder
