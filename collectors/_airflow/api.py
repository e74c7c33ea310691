"""Logging in to Airflow's REST API, and reading its lists."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote
from weakref import WeakKeyDictionary

from .. import Context, Http, Record, Refused, RequestFailed, SourceDown, items_of

# A client lasts for one poll, and a token for as long as Airflow takes it.
_tokens: WeakKeyDictionary[Context, str] = WeakKeyDictionary()


class Api(Http):
    def __init__(self, context: Context) -> None:
        self._context = context
        super().__init__(context.options["url"], context, credentials=self._headers)

    def _headers(self, method: str, url: str) -> dict[str, str]:
        token = _tokens.get(self._context) or os.environ.get("AIRFLOW_TOKEN", "").strip()
        return {"Authorization": f"Bearer {token}"} if token and method == "GET" else {}

    def log_in(self) -> None:
        """Unless the token is still good. Airflow answers a bad one with 401 or 403."""
        try:
            self.get("api/v2/pools", {"limit": 1})
        except RequestFailed as error:
            if error.status == 404:  # a proxy says so too while Airflow restarts
                raise SourceDown(f"{self.url} has no /api/v2: it must be the API server of Airflow 3") from None
            if error.status not in (401, 403):
                raise
            login = {name: os.environ.get(f"AIRFLOW_{name.upper()}") for name in ("username", "password")}
            if not all(login.values()):
                raise Refused(f"{error}: set AIRFLOW_USERNAME and AIRFLOW_PASSWORD, or a valid AIRFLOW_TOKEN") from None
            match self.post("auth/token", login).value:
                case {"access_token": str(token)}:
                    _tokens[self._context] = token
                case _:
                    raise SourceDown(f"{self.url}/auth/token gave no token; set AIRFLOW_TOKEN instead") from None

    def items(self, key: str, *path: str, **query: Any) -> Iterator[Record[Any]]:
        """The items under `key` of each page, and after them the empty list, as `Source.json` gives a reply."""
        received, by_cursor = 0, False

        def following(page: dict[str, Any]) -> dict[str, Any] | None:
            nonlocal by_cursor
            if cursor := page.get("next_cursor"):
                by_cursor = True
                return {"cursor": cursor}
            is_cut = page[key] and not by_cursor and received < (page.get("total_entries") or 0)
            return {"offset": received} if is_cut else None

        place = "/".join(["api/v2", *(quote(part, safe="") for part in path)])
        for page in self.pages(place, {"limit": 100} | query, following=following):
            received += len(items := items_of(page, key))
            yield from items
        yield Record({key: []}, place)
