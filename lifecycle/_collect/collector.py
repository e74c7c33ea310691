"""What a collector declares about itself."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

from lifecycle._base.option import Option
from lifecycle._base.text import parse_time
from lifecycle._wire.rejects import Reject
from lifecycle.events import Event

from .context import Context
from .periods import now
from .records import Record
from .source import Source

SINCE = Option(
    "since", "Fetch the past from this time on, such as 2026-03-01 or 7d.", "TIME", parse=lambda t: parse_time(t, now())
)
"""For a watcher whose source keeps its history. The value is a datetime, or None."""


@dataclass(frozen=True, kw_only=True)
class Watcher:
    """One poll of a live system. `lifecycle watch` owns the loop, the signals, the backoff and the state file.

    `poll(context, state)` yields what it sees, and changes `state` in place: a dict of JSON values, empty at first,
    that is saved once the poll has ended and its events are durable.

    - An event that the previous poll yielded too is not written again, so a poll may yield all that it sees, provided
      that what has not changed gives equal events. Keep a time of observation in `state` for that.
    - SourceDown or OSError: the poll is tried again later. What it yielded is kept; its changes to `state` are not.
    - Refused: the set-up is wrong, and the command ends with that message.
    """

    poll: Callable[[Context, dict[str, Any]], Iterable[Event | Reject]]
    summary: str
    help: str = ""
    options: Sequence[Option] = ()
    """These alone: `Collector.options` are those of `import`."""
    interval_s: float = 30
    """The default of `--interval`."""
    target: Callable[[Context], str] | None = None
    """Names what is watched, such as an absolute path. Each target has its own state, and one watcher at a time."""


@dataclass(frozen=True, kw_only=True)
class Collector:
    """One format of `lifecycle import`."""

    name: str
    """The format, and the system's default name."""
    summary: str
    """One line for `import --help`."""
    read: Callable[[Sequence[Source], Context], Iterable[Event | Reject]]
    """Yields an event for each fact and a reject for each record that it cannot use, or raises Refused."""
    recognise: Callable[[Source], bool] | None = None
    """Whether a source is of this format, from its `head`, `columns()` or `path` alone. It must not read further.

    For a file that it knows but cannot read as it is, it raises Refused with the remedy. The user hears that if no
    other collector takes the file.
    """
    help: str = ""
    """More for `import NAME --help`. Line breaks are kept."""
    cannot_show: Sequence[str] = ()
    """What such records never tell, each a phrase that completes "Cannot show: ..."."""
    options: Sequence[Option] = ()
    together: bool = False
    """`read` gets all sources in one call, to join them. Otherwise it is called for each, with the same context."""
    folders: bool = False
    """`read` takes folders too. Otherwise the command refuses them."""
    watch: Watcher | None = None
    webhook: Callable[[Record[Any], Context, datetime], Iterable[Event | Reject]] | None = None
    """The events of one webhook's parsed body, given when it was received. ValueError or Refused makes it a reject."""
    states_period: bool = True
    """An import states how far its records reach. Not so for event lines, which carry such statements themselves."""

    def context(
        self,
        *,
        system: str | None = None,
        tz: str | tzinfo | None = None,
        date_order: str | None = None,
        **options: Any,
    ) -> Context:
        """A context for use in code, with the defaults of the options of `import` and `watch` filled in."""
        declared = [*(self.watch.options if self.watch else ()), *self.options]
        values = {option.key: option._unset for option in declared}
        if unknown := options.keys() - values.keys():
            raise TypeError(f"the collector {self.name} has no option {', '.join(sorted(unknown))}")
        return Context(
            system or self.name, system_given=bool(system), tz=tz, date_order=date_order, options=values | options
        )

    def collect(
        self, *sources: Source | str | os.PathLike[str], context: Context | None = None
    ) -> Iterator[Event | Reject]:
        """The events and rejects that importing these would write, with no store. Raises Refused."""
        context = context or self.context()
        opened = [source if isinstance(source, Source) else Source(source) for source in sources]
        unreadable: list[Reject] = []
        context._on_reject = unreadable.append
        for source in opened:
            context._adopt(source)
        for group in [opened] if self.together else [[source] for source in opened]:
            yield from self.read(group, context)
            yield from unreadable
            unreadable.clear()
