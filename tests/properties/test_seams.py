"""Going on from a seam gives the very rows that folding the whole history gives."""

import json
import os
import random

import pytest

from lifecycle._store import rows, seams
from lifecycle._store.rows import ATTEMPT_COLUMNS, STAGE_COLUMNS, attempt_rows
from lifecycle.fold import _Fact
from tests.histories import long_life

EXAMPLES = int(os.environ.get("LIFECYCLE_TEST_EXAMPLES", 10))


def key(row):
    return row["attempt"], row["day"]


def standing(table):
    """What the views show. A row of an attempt that has not changed keeps its older version."""
    return {at: row | {"version": None} for at, row in table.items() if row["state"]}


def whole(facts):
    found = [dict(zip(ATTEMPT_COLUMNS, json.loads(row), strict=True)) for row in attempt_rows(facts)]
    return {key(row): row for row in found}


def after(stages, row):
    return row | {name: stages[name] + row[name] for name in STAGE_COLUMNS}


@pytest.mark.slow
@pytest.mark.parametrize("most_views", [2, 32])
def test_a_seam_and_its_tail_give_the_rows_of_the_whole_history(monkeypatch, most_views):
    for module in (rows, seams):
        monkeypatch.setattr(module, "MAX_EARLIER_VIEWS", most_views)
    rng, resumed, moved, refused = random.Random(most_views), 0, 0, 0
    for _ in range(20 * EXAMPLES):
        monkeypatch.setattr(seams, "TAIL_EVENTS", rng.randint(0, 4))
        seen, table, seam, stages = [], {}, None, None
        for line, event in {event.canonical(): event for event in long_life(rng, "w", 30)}.items():
            seen.append(_Fact.of(event, line))
            expected = whole(seen)
            tail = [fact for fact in seen if seam and fact.time > seam.cut]
            if seam and len(seen) - len(tail) == seam.events and seams.fits(seam, tail):
                resumed += 1
                own, others = seams.rows_after(seam, tail)
                table |= {key(row): row for row in (after(stages, own), *others)}
                assert after(stages, own) == expected[key(own)]
                assert standing(table) == standing(expected)
                cut = seams.cut(tail, seam) if rng.random() < 0.3 else None
                moved += bool(cut)
            else:
                refused += bool(seam and len(seen) - len(tail) == seam.events)
                table, cut = expected, seams.cut(seen)
            if cut:
                seam, stages = cut.seam, after(stages, cut.stages) if cut.continues else cut.stages
                assert seam.size_bytes == sum(len(fact.line) for fact in seen if fact.time <= seam.cut)
    assert resumed > 200 * EXAMPLES
    assert moved > 20 * EXAMPLES
    assert refused > 5 * EXAMPLES
