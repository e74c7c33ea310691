"""Converting a long file's records on several cores, with the outcome of converting them one by one.

Each part is tried in a copy of the process, before the parts ahead of it are done. So the copy has to assume what they
leave behind: the order of day and month, say, or the last job's id. Its work counts only if that turns out to be right.
Otherwise, and whenever a part needs the store, the rest of the file or a refusal, the part is converted here.
"""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, NoReturn

from lifecycle._base.forks import Fork
from lifecycle._wire.rejects import Reject

from .context import Context
from .records import Record, Refused
from .source import Source
from .trouble import Trouble

PART_RECORDS = 10_000
_PART_BYTES = 4 * 2**20
_PARTS_AT_ONCE = 3
_RUN_UP_RECORDS = 100

_Part = list[Record[Any]]


class _Trial(NamedTuple):
    assumed: object
    items: list[Any]
    rejects: list[Reject]
    trouble: Trouble
    memory: dict[str, Any]


def convert_in_parts(
    context: Context, records: Iterable[Record[Any]], convert: Callable[[Any], Iterable[Any]], memory: dict[str, Any]
) -> Iterator[Any]:
    return _Conversion(context, convert, memory).items(iter(records))


class _Conversion:
    def __init__(self, context: Context, convert: Callable[[Any], Iterable[Any]], memory: dict[str, Any]) -> None:
        self._context, self._convert, self._memory = context, convert, memory
        self._begun: deque[tuple[_Part, Fork[_Trial | None]]] = deque()
        self._refusal: Refused | None = None

    def items(self, records: Iterator[Record[Any]]) -> Iterator[Any]:
        """The first part is converted here, so a short file starts no copy."""
        yield from self._context.convert(islice(records, PART_RECORDS), self._convert)
        run_up: _Part = []
        try:
            while part := self._next_part(records):
                self._begun.append((part, Fork(partial(self._try, run_up, part))))
                run_up = part[-_RUN_UP_RECORDS:]
                if len(self._begun) == _PARTS_AT_ONCE:
                    yield from self._finish_oldest()
            while self._begun:
                yield from self._finish_oldest()
        finally:
            for _, fork in self._begun:
                fork.close()
        if self._refusal:
            raise self._refusal

    def _next_part(self, records: Iterator[Record[Any]]) -> _Part:
        part, size_bytes = [], 0
        try:
            for record in islice(records, 0 if self._refusal else PART_RECORDS):
                part.append(record)
                if (size_bytes := size_bytes + len(record.raw or record.data)) > _PART_BYTES:
                    break
        except Refused as refusal:  # the records before it come first
            self._refusal = refusal
        return part

    def _finish_oldest(self) -> Iterable[Any]:
        context, (part, fork) = self._context, self._begun[0]
        trial = fork.result()
        fork.close()
        self._begun.popleft()
        if trial is None or trial.assumed != (self._memory, self._learnt()):
            return context.convert(self._read_again(part), self._convert)
        self._memory.clear()
        self._memory.update(trial.memory)
        context._trouble.take(trial.trouble)
        for reject in trial.rejects:
            context._on_reject(reject)
        return trial.items

    def _read_again(self, part: _Part) -> Iterator[Record[Any]]:
        """A refusal names the line at which its source stands, and the reader is ahead."""
        source = self._context._source or Source("")
        ahead = source._line_number
        for record in part:
            source._line_number = record.number or 0
            yield record
        source._line_number = ahead

    def _try(self, run_up: _Part, part: _Part) -> _Trial | None:
        """In the copy. `run_up`, the end of the part before, nearly always brings the memory up to date."""
        context, rejects = self._context, list[Reject]()
        context._on_reject = rejects.append
        context._find_events = context._find_clusters = context._find_open_jobs = _out_of_reach
        context._times._look_ahead = context._numbers._look_ahead = _out_of_reach
        list(context.convert(run_up, self._convert))
        rejects.clear()
        context._trouble.count_afresh()
        assumed = copy.deepcopy((self._memory, self._learnt()))
        items = list(context.convert(part, self._convert))
        return _Trial(assumed, items, rejects, context._trouble, self._memory) if self._learnt() == assumed[1] else None

    def _learnt(self) -> object:
        """All that converting a record can change in the context, but for its remarks."""
        context = self._context
        told = context._clusters, context.periods, context.sizes, context.shared, context.refusals
        return told, context._times.used_zone, context._times._seen_order, context._numbers._marks


def _out_of_reach(*_: object) -> NoReturn:
    raise SystemExit
