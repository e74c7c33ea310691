"""The lists of GitHub's REST API that the watcher reads."""

from __future__ import annotations

import os
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain
from typing import Any

from .. import Context, Http, Record, RequestFailed

_PAGE = {"per_page": 100}
# A filtered list of runs ends here, and does not say so.
_MOST_RUNS = 1000
_SECOND = timedelta(seconds=1)


def token() -> str:
    return os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN", "")


class Api(Http):
    def __init__(self, context: Context) -> None:
        headers = {"Authorization": f"Bearer {token()}"} if token() else {}
        super().__init__(context.options["api_url"], context, credentials=lambda *_: headers)

    def repositories(self, name: str) -> list[str]:
        """The one that is named, or an organisation's."""
        if "/" in name:
            return [name]
        listed = (each.value for page in self.pages(f"orgs/{name}/repos", _PAGE) for each in _items(page, ""))
        return [each["full_name"].lower() for each in listed if isinstance(each, dict) and "full_name" in each]

    def runs(self, repository: str, since: datetime, until: datetime, **filters: str) -> Iterator[Record[Any]]:
        """All that were created in the period, whose ends are whole seconds and belong to it."""
        query = _PAGE | filters | {"created": f"{since:%Y-%m-%dT%H:%M:%SZ}..{until:%Y-%m-%dT%H:%M:%SZ}"}
        pages = self.pages(f"repos/{repository}/actions/runs", query)
        first = next(pages)
        if not isinstance(first.value, dict) or first.value.get("total_count", 0) < _MOST_RUNS:
            yield from (run for page in chain([first], pages) for run in _items(page, "workflow_runs"))
        elif since < until:
            middle = since + (until - since) // (2 * _SECOND) * _SECOND
            yield from self.runs(repository, since, middle, **filters)
            yield from self.runs(repository, middle + _SECOND, until, **filters)
        else:
            raise RequestFailed(f"{first.place}: GitHub cannot list the {_MOST_RUNS:,} runs of one second", 200)

    def jobs(self, repository: str, run: int) -> list[Record[Any]]:
        pages = self.pages(f"repos/{repository}/actions/runs/{run}/jobs", _PAGE | {"filter": "all"})
        return [job for page in pages for job in _items(page, "jobs")]

    def runners(self, name: str) -> list[Record[Any]]:
        """A repository's own, or an organisation's."""
        pages = self.pages(f"{'repos' if '/' in name else 'orgs'}/{name}/actions/runners", _PAGE)
        return [runner for page in pages for runner in _items(page, "runners")]


def _items(page: Record[Any], key: str) -> list[Record[Any]]:
    items = page.value.get(key) if isinstance(page.value, dict) else None if key else page.value
    if not isinstance(items, list):
        raise RequestFailed(f"{page.place}: the reply is not GitHub's list of {key or 'repositories'}", 200)
    return [Record(item, page.place) for item in items]
