"""Search: straight to what has the id, else a list of what is like it."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from lifecycle._ask.coverage import Moment
from lifecycle._ask.lookup import search
from lifecycle._store import Entity, Store

from ..asking import SQL, at_of
from ..backend import TheBackend
from ..parameters import AsOf, only
from .cells import grid
from .links import entity_link
from .paging import Paged
from .rendering import page

router = APIRouter()

_MOST = 50
_MOST_IN_ALL = 1000
# Longer than any id or name.
_LONGEST = 4097


class Search(AsOf, Paged):
    q: str = ""
    system: str = ""


@router.get("/search")
def search_page(request: Request, backend: TheBackend, given: Annotated[Search, only(Search)]) -> Response:
    store, system, text = backend.store(), given.system, given.q.strip()[:_LONGEST]
    moment, skip = given.moment(), given.rows_before(_MOST)
    exact = _bearers(store, moment, given.q[:_LONGEST], system) if text else []
    if not exact and text not in ("", given.q):
        exact = _bearers(store, moment, text, system)
    if len(exact) == 1:
        return RedirectResponse(entity_link(*exact[0], at=at_of(moment)), 303)
    rows = store.query(SQL["named"], {"text": text, "system": system}).rows if text and not skip else []
    named = [(row["system"], row["what"], row["title"]) for row in rows if not exact or row["title"] != exact[0][2]]
    # One more tells whether there is a next page.
    found = search(store, text, system, limit=min(skip + _MOST + 1, _MOST_IN_ALL), moment=moment)
    given.check_within(len(found.rows), _MOST)
    shown = grid(found, most=_MOST, skip=skip, at=at_of(moment))
    return page(
        request, "search.html", 200, moment, text=text, exact=exact, named=named, shown=shown, most=_MOST_IN_ALL
    )


def _bearers(store: Store, moment: Moment, id_: str, system: str) -> list[Entity]:
    """A later one of the same name makes no search about the past ambiguous."""
    rows = store.query(SQL["bearers"], {"id": id_, "system": system, "at": moment.cutoff}).rows
    return [(row["system"], row["what"], id_) for row in [row for row in rows if row["has_begun"]] or rows]
