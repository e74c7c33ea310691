"""Search: straight to what has the id, else a list of what is like it."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from lifecycle._ask.lookup import Ambiguous, known_entity, search

from ..asking import SQL
from ..backend import TheBackend
from ..parameters import Parameters, only
from .links import entity_link
from .rendering import page

router = APIRouter()

_MOST = 50


class Search(Parameters):
    q: str = ""
    system: str = ""


@router.get("/search")
def search_page(request: Request, backend: TheBackend, given: Annotated[Search, only(Search)]) -> Response:
    store, system, text = backend.store(), given.system, given.q.strip()[:4097]
    try:
        if text and (entity := known_entity(store, given.q, system) or known_entity(store, text, system)):
            return RedirectResponse(entity_link(*entity), 303)
    except Ambiguous:
        pass
    named = store.query(SQL["named"], {"text": text, "system": system}).rows if text else []
    found = search(store, text, system, limit=_MOST)
    return page(request, "search.html", text=text, found=found, named=named, most=_MOST)
