"""Short ways to build histories and ask about them."""

from lifecycle._ask.reports import Filters, run_report
from tests.support import at, event

NOW = at(20 * 3600)


def ask(store, report, filters=None, **options):
    return run_report(store, report, filters or Filters(), now=NOW, **options)


def pick(table, *columns):
    return [tuple(row[column] for column in columns) for row in table.rows]


def life(id, *changes, **fields):
    """Events from (seconds, state) or (seconds, state, step). The first of them states the fields."""
    same = {key: fields.pop(key) for key in ("system", "kind", "attempt") if key in fields}
    return [
        event(seconds, id, state, step=step[0] if step else None, **same, **({} if index else fields))
        for index, (seconds, state, *step) in enumerate(changes)
    ]


def worker(id, *changes, **fields):
    return life(id, *changes, kind="worker", **fields)


def note(seconds, pool, note, **fields):
    return event(seconds, pool, kind="pool", note=note, **fields)
