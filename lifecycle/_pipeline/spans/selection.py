"""Finding the attempts to send, a page at a time, and remembering those that were delivered."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from lifecycle._base.sql import named_queries

if TYPE_CHECKING:
    from lifecycle._store import Store

_PAGE_SIZE = 50_000
_EVER_SINCE = datetime(1970, 6, 1, tzinfo=UTC)
_FOR_EVER = datetime(2150, 1, 1, tzinfo=UTC)


class Key(NamedTuple):
    system: str
    kind: str
    id: str
    attempt: int

    def __str__(self) -> str:
        return f"attempt {self.attempt} of the {self.kind} {self.id} of {self.system}"


@dataclass(frozen=True)
class Selection:
    """Ended attempts; by default all that were not yet sent. Empty text means any."""

    again: bool = False
    """Also those that were sent before."""
    ids: Sequence[str] = ()
    system: str = ""
    kind: str = ""
    pool: str = ""
    name: str = ""
    group_id: str = ""
    attrs: Mapping[str, str] = field(default_factory=dict)
    since: datetime = _EVER_SINCE
    until: datetime = _FOR_EVER
    # An attempt is due this long after its entity was last folded. These times are by the store's clock.
    quiet_s: int = 0
    no_start_quiet_s: int = 0
    due_after: datetime = _EVER_SINCE
    due_by: datetime = _FOR_EVER

    def count(self, store: Store) -> int:
        return int(store.value(_sql("count"), self._params()))

    def missing_ids(self, store: Store) -> list[str]:
        """Those of `ids` that select nothing."""
        found = {key.id for page in self.pages(store) for key in page} if self.ids else set()
        return [id_ for id_ in dict.fromkeys(self.ids) if id_ not in found]

    def pages(self, store: Store) -> Iterator[list[Key]]:
        """Lists of bounded length, none empty. In each, the attempts of an entity are side by side."""
        params = self._params() | {"after_kind": "", "after_day": "1970-01-01", "after_id": "", "page_size": _PAGE_SIZE}
        while (end := store.query(_sql("page_end"), params).rows[0])["size"]:
            params["last_kind"], params["last_day"], params["last_id"] = end["last"]
            if keys := [Key(**row) for row in store.query(_sql("page"), params).rows]:
                yield keys
            if end["size"] < _PAGE_SIZE:
                return
            params["after_kind"], params["after_day"], params["after_id"] = end["last"]

    def _params(self) -> dict[str, Any]:
        attrs = {"attr_keys": list(self.attrs), "attr_values": list(self.attrs.values())}
        return asdict(self) | attrs | {"ids": list(self.ids)}


def unsent_count(store: Store) -> int:
    """The ended attempts, of any period, whose spans no collector has accepted."""
    return Selection().count(store)


def mark_sent(store: Store, keys: Sequence[Key]) -> None:
    store.insert("_exported", Key._fields, map(tuple, keys))


def store_time(store: Store) -> datetime:
    """`folded_at` comes from the store's clock, which may differ from ours."""
    time: datetime = store.value(_sql("now"))
    return time


@functools.cache
def _sql(name: str) -> str:
    text = re.sub(r"^--.*\n", "", named_queries("lifecycle.queries", "internal/spans.sql")[name], flags=re.MULTILINE)
    return re.sub(r"\$(\w+)", lambda match: _sql(match[1]), text)
