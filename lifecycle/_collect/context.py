"""What a collector is told about one import or watch, and the helpers that depend on it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Any

from lifecycle._base.text import count
from lifecycle._wire.rejects import Reject
from lifecycle.events import Event, InvalidEvent, parse_event

from .records import Record, Refused
from .source import Source
from .times import TimeReader, find_zone

_MAX_REMARKS = 100


class Stopped(BaseException):
    """The watcher was told to stop while it paused."""


class Context:
    """One import or watch. In code, `Context("ci")` or `Collector.context()` makes one that has no store.

    `history` stands in for the store in tests: the events that `stored` finds.
    """

    def __init__(
        self,
        system: str,
        *,
        system_given: bool = False,
        tz: str | tzinfo | None = None,
        date_order: str | None = None,
        options: Mapping[str, Any] | None = None,
        history: Iterable[Event] = (),
    ) -> None:
        self.system = system
        self.system_given = system_given
        """The user chose the name, with `--system`."""
        self.options: Mapping[str, Any] = dict(options or {})
        self.history = list(history)
        self.refusals: list[tuple[str, str]] = []
        """The name and the reason of each source given to `refuse`."""
        self.tz_given = tz is not None
        """The user chose the zone, with `--tz`."""
        self._times = TimeReader(tz if isinstance(tz, tzinfo) else find_zone(tz), date_order, self.remark)
        self._remarks: dict[tuple[str | None, str], int] = {}
        self._clusters: set[str] = set()
        self._stop = threading.Event()
        # The commands replace these two with ones that ask the store.
        self._find_events: Callable[[str, str, Sequence[str]], Iterable[Event]] = self._in_history
        self._find_clusters: Callable[[str], Iterable[str]] = self._clusters_in_history

    @property
    def tz(self) -> tzinfo:
        """The zone of times that have no offset: `--tz`, else the local one."""
        return self._times.zone

    def time(
        self, value: object, *, after: datetime | None = None, near: datetime | None = None, tz: tzinfo | None = None
    ) -> datetime | None:
        """Read a time, and give it in UTC: text as people spell it, a datetime, or a Unix time in s, ms, µs or ns.

        Gives None for the ways of writing "unknown": None, nothing, `Unknown`, `None`, `N/A`, 0, 2^32 - 2, year 1.
        Raises ValueError, with a cause fit for a reject, for what is no time or was skipped by daylight saving.
        Raises Refused for a date such as 01/02/2024, unless `--date-order` or an earlier date settles it.

        A time with no offset is in `tz`, by default `--tz`. Where clocks went back and it happened twice, the reading
        closer to `near` is taken (a start plus a known duration), else the first that is not before `after` (the job's
        previous time), else the first. The summary counts those that stayed open to doubt.
        """
        return self._times.read(value, after, near, tz)

    def event(self, record: Record[Any] | None = None, /, **fields: Any) -> Event | Reject:
        """An event of this system, or a reject of `record` if the fields make none. None and "" mean unstated."""
        stated = {name: value for name, value in fields.items() if value is not None and value != ""}
        stated.setdefault("system", self.system)
        if isinstance(attrs := stated.pop("attrs", None), dict):
            attrs = {key: value for key, value in attrs.items() if value is not None and value != ""}
        if attrs:
            stated["attrs"] = attrs
        try:
            return parse_event(stated)
        except InvalidEvent as error:
            return self.reject(record or Record(stated, self.system), str(error))

    def reject(self, record: Record[Any], cause: str) -> Reject:
        """A record that cannot be used. Put values in quotes: the summary groups causes that differ only there."""
        return Reject(record.data, record.origin, cause, self.system)

    def remark(self, text: str, *, counting: str | None = None) -> None:
        """Add a sentence to the summary, once however often it is made; a watcher logs it once.

        With `counting`, the calls are counted: `remark("never started", counting="job")` gives "3 jobs: never started".
        """
        key = counting, text
        if key in self._remarks or len(self._remarks) < _MAX_REMARKS:
            self._remarks[key] = self._remarks.get(key, 0) + 1

    @property
    def remarks(self) -> list[str]:
        """The remarks so far, as the summary shows them."""
        return [f"{count(times, noun)}: {text}" if noun else text for (noun, text), times in self._remarks.items()]

    def refuse(self, source: Source, reason: str) -> None:
        """Give up one of several sources and carry on with the others, where raising Refused would end them all."""
        self.refusals.append((source.name, reason))

    def stored(self, ids: Iterable[str], *, kind: str = "job") -> dict[str, list[Event]]:
        """The events that the store has of these entities of this system, oldest first; unknown ids are left out.

        Each call may be a query, so ask for thousands at a time. Events of the current import, and any that are
        still in Kafka, may be missing. With no store at hand the answer is empty.
        """
        found: dict[str, list[Event]] = {}
        if wanted := list(dict.fromkeys(ids)):
            for event in sorted(self._find_events(self.system, kind, wanted), key=lambda event: event.time):
                found.setdefault(event.id, []).append(event)
        return found

    def cluster(self, name: str) -> None:
        """Say which cluster or deployment the next records are from. Cheap enough to call for every record.

        Raises Refused if the system holds another cluster's records, unless the user named it with `--system`.
        Put the name in the events too, as `attrs={"cluster": name}`, so that imports from other machines see it.
        """
        if not name or name in self._clusters:
            return
        others = self._clusters or set(self._find_clusters(self.system))
        if others and name not in others:
            held = f"the system {self.system!r} holds records of the cluster {min(others)!r}"
            if not self.system_given:
                raise Refused(
                    f"{held}, and these are from {name!r}. Jobs with the same id would merge. "
                    "Import one cluster at a time, each with its own --system NAME"
                )
            self.remark(f"As asked, {held} and of others. Jobs with the same id merge.")
        self._clusters.add(name)

    def pause(self, seconds: float) -> None:
        """Sleep within a poll, as between retries. If the watcher is told to stop, the poll ends here."""
        if self._stop.wait(seconds):
            raise Stopped

    def _in_history(self, system: str, kind: str, ids: Sequence[str]) -> list[Event]:
        wanted = set(ids)
        return [event for event in self.history if (event.system, event.kind) == (system, kind) and event.id in wanted]

    def _clusters_in_history(self, system: str) -> set[str]:
        return {(event.attrs or {}).get("cluster", "") for event in self.history if event.system == system} - {""}
