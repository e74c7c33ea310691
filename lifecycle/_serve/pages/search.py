"""Search: straight to what has the id, else a list of what is like it."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from lifecycle._ask.lookup import Ambiguous, known_entity, search

from ..asking import SQL, at_of
from ..backend import TheBackend
from ..parameters import AsOf, only
from .links import entity_link
from .rendering import page

router = APIRouter()

_MOST = 50


class Search(AsOf):
    q: str = ""
    system: str = ""


@router.get("/search")
def search_page(request: Request, backend: TheBackend, given: Annotated[Search, only(Search)]) -> Response:
    store, system, text = backend.store(), given.system, given.q.strip()[:4097]
    moment = given.moment()
    try:
        for id_ in dict.fromkeys((given.q, text)) if text else ():
            if entity := known_entity(store, id_, system, moment=moment):
                return RedirectResponse(entity_link(*entity, at=at_of(moment)), 303)
    except Ambiguous:
        pass
    named = store.query(SQL["named"], {"text": text, "system": system}).rows if text else []
    found = search(store, text, system, limit=_MOST, moment=moment)
    return page(request, "search.html", 200, moment, text=text, found=found, named=named, most=_MOST)
