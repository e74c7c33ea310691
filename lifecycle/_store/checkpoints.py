"""Checkpoints of long-lived workers and resources, so that one more event does not cost their whole history.

A checkpoint is the fold of the events up to a cut. It holds while those are all that the store has up to there, which a
count shows. Its stages never leave ClickHouse, which puts them in front of those that the tail gives.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from lifecycle._base.sql import named_queries
from lifecycle.fold import _COME_BACK, _REVISION, _Fact

from . import limits, seams
from .connection import QueryError
from .database import Database, text_value
from .histories import Entity, Facts, entity_filter, stored_fact
from .rows import ATTEMPT_COLUMNS, STAGE_COLUMNS
from .seams import Cut, Row, Seam

# Without comments, since those name what is filled in.
SQL = {
    name: re.sub(r"--.*\n", "", sql)
    for name, sql in named_queries("lifecycle.queries", "internal/checkpoints.sql").items()
}

# A shorter history is folded whole in less time than a checkpoint's queries take.
MIN_EVENTS = 2000
# Past this many events in the tail, the cut moves up.
MAX_TAIL_EVENTS = 256
# These bound the memory of one round of statements.
_STAGES_AT_ONCE = 1_000_000
_ENTITIES_AT_ONCE = 250
_COLUMNS = ("system", "kind", "id", "seam", *STAGE_COLUMNS)
_THROWN = 395
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class _Checkpoint(NamedTuple):
    seam: Seam
    digest: int


def first_cuts(kind: str, facts: Collection[_Fact]) -> list[Cut]:
    """The checkpoint of a whole history of MIN_EVENTS or more, if it can have one."""
    found = seams.cut(facts) if kind in _COME_BACK else None
    return [found] if found else []


def save(database: Database, cuts: list[Cut]) -> None:
    """Only after the rows of the same events, since a fold from a checkpoint writes no earlier attempt again."""
    database.insert("_checkpoints", _COLUMNS, (list(_as_row(cut).values()) for cut in cuts))


def fold_tails(database: Database, inserted: Facts) -> None:
    """Write the rows of those entities that can go on from a checkpoint, and take them out of `inserted`."""
    machines = [entity for entity in inserted if entity[1] in _COME_BACK]
    if not machines:
        return
    found = []
    for row in database.query(entity_filter(SQL["newest"], machines)).rows:
        fields = msgspec.json.decode(row["seam"])
        if fields["revision"] == _REVISION and (seam := msgspec.convert(fields, Seam)).entity in inserted:
            found.append(_Checkpoint(seam, row["digest"]))
    for part in _parts(found):
        tails = _read_tails(database, [seam for seam, _ in part], inserted)
        try:
            _write(database, [(one, tails[one.seam.entity]) for one in part if one.seam.entity in tails])
        except QueryError as error:
            # Another writer has replaced one of the checkpoints.
            if error.code != _THROWN:
                raise
        else:
            for entity in tails:
                del inserted[entity]


def _parts(checkpoints: list[_Checkpoint]) -> Iterator[list[_Checkpoint]]:
    """Each is of one system and one kind."""
    part: list[_Checkpoint] = []
    stages = 0
    for one in sorted(checkpoints, key=lambda one: one.seam.entity):
        stages += one.seam.stages
        is_full = stages > _STAGES_AT_ONCE or len(part) == _ENTITIES_AT_ONCE
        if part and (is_full or part[0].seam.entity[:2] != one.seam.entity[:2]):
            yield part
            part, stages = [], one.seam.stages
        part.append(one)
    if part:
        yield part


def _read_tails(database: Database, known: list[Seam], inserted: Facts) -> dict[Entity, list[_Fact]]:
    """The events after each cut, where the checkpoint holds and all that was just inserted is among them.

    Another writer may insert between the two queries. It then reads later than this one, and its version is higher.
    """
    cuts = {seam.entity: seam.cut for seam in known}
    by_id = [id_ for _, _, id_ in cuts], [(cut - _EPOCH) // timedelta(microseconds=1) for cut in cuts.values()]

    def filled(query: str) -> str:
        sql = SQL[query].replace("$cut", SQL["cut"]).replace("$by_id", text_value(msgspec.json.encode(by_id)))
        return entity_filter(sql, cuts)

    counts = {row["id"]: row["events"] for row in database.query(filled("heads")).rows}
    output = database.raw(filled("tails"), {"earliest": min(cuts.values())}, "TabSeparatedRaw")
    lines = set(output.split(b"\n")[:-1])
    tails: dict[Entity, list[_Fact]] = {entity: [] for entity in cuts}
    for line in lines:
        fact = stored_fact(line, database)
        tails[fact.entity].append(fact)
    return {
        seam.entity: tail
        for seam, tail in zip(known, tails.values(), strict=True)
        if counts.get(seam.entity[2]) == seam.events
        and lines.issuperset(inserted[seam.entity])
        and seams.fits(seam, tail)
    }


def _write(database: Database, tails: list[tuple[_Checkpoint, list[_Fact]]]) -> None:
    continued, others, moved, new, large = [], [], [], [], []
    for (seam, digest), tail in tails:
        own, rest = seams.rows_after(seam, tail)
        continued.append(own | {"base": digest})
        others += [list(row.values()) for row in rest]
        if len(tail) > MAX_TAIL_EVENTS and (cut := seams.cut(tail, seam)):
            if cut.continues:
                moved.append(_as_row(cut) | {"base": digest})
            else:
                new.append(cut)
        size_bytes = seam.size_bytes + sum(len(fact.line) for fact in tail)
        if limits.is_past_half(seam.entity[1], seam.events + len(tail), size_bytes):
            large.append(seam.entity)
    _insert_joined(database, "_attempts_by_day", ATTEMPT_COLUMNS, continued)
    database.insert("_attempts_by_day", ATTEMPT_COLUMNS, others)
    limits.mark_large(database, large)
    _insert_joined(database, "_checkpoints", _COLUMNS, moved)
    save(database, new)


def _insert_joined(database: Database, table: str, columns: Collection[str], rows: list[Row]) -> None:
    if rows:
        sql = SQL["joined"].replace("$table", table).replace("$columns", ", ".join(columns))
        sql = sql.replace("$digests", ",".join(str(row["base"]) for row in rows))
        sql = sql.replace("$structure", SQL[table])
        sql = entity_filter(sql, [(row["system"], row["kind"], row["id"]) for row in rows])
        database.raw(sql.replace("$rows", text_value(msgspec.json.Encoder().encode_lines(rows))))


def _as_row(cut: Cut) -> Row:
    described = (*cut.seam.entity, msgspec.json.encode(cut.seam).decode())
    return dict(zip(_COLUMNS, described, strict=False)) | cut.stages
