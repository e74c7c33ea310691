"""The lists of GitHub's REST API that the watcher reads."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain
from typing import Any

from .. import Context, Http, Record, RequestFailed, items_of, token_for

_PAGE = {"per_page": 100}
# A filtered list of runs ends here, and does not say so.
_MOST_RUNS = 1000
_SECOND = timedelta(seconds=1)


class Api(Http):
    def __init__(self, context: Context) -> None:
        url = context.options["api_url"]
        token = token_for(url, context, "GH_TOKEN", "GITHUB_API_URL")
        token = token or token_for(url, context, "GITHUB_TOKEN", "GITHUB_API_URL")
        if not token:
            context.warn("With no GH_TOKEN or GITHUB_TOKEN, GitHub allows only 60 requests an hour.")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(url, context, credentials=lambda *_: headers)

    def repositories(self, name: str) -> list[str]:
        """The one that is named, or an organisation's."""
        if "/" in name:
            return [name]
        listed = (each.value for page in self.pages(f"orgs/{name}/repos", _PAGE) for each in items_of(page))
        return [str(each["full_name"]).lower() for each in listed if isinstance(each, dict) and "full_name" in each]

    def runs(self, repository: str, since: datetime, until: datetime, **filters: str) -> Iterator[Record[Any]]:
        """All that were created in the period, whose ends are whole seconds and belong to it."""
        query = _PAGE | filters | {"created": f"{since:%Y-%m-%dT%H:%M:%SZ}..{until:%Y-%m-%dT%H:%M:%SZ}"}
        pages = self.pages(f"repos/{repository}/actions/runs", query)
        first = next(pages)
        if not isinstance(first.value, dict) or not isinstance(total := first.value.get("total_count"), int):
            raise RequestFailed(f"{first.place}: the reply is not GitHub's list of runs", 200)
        if total < _MOST_RUNS:
            yield from (run for page in chain([first], pages) for run in items_of(page, "workflow_runs"))
        elif since < until:
            middle = since + (until - since) // (2 * _SECOND) * _SECOND
            yield from self.runs(repository, since, middle, **filters)
            yield from self.runs(repository, middle + _SECOND, until, **filters)
        else:
            raise RequestFailed(f"{first.place}: GitHub cannot list the {_MOST_RUNS:,} runs of one second", 200)

    def jobs(self, repository: str, run: int) -> list[Record[Any]]:
        pages = self.pages(f"repos/{repository}/actions/runs/{run}/jobs", _PAGE | {"filter": "all"})
        return [job for page in pages for job in items_of(page, "jobs")]

    def runners(self, name: str) -> list[Record[Any]]:
        """A repository's own, or an organisation's."""
        pages = self.pages(f"{'repos' if '/' in name else 'orgs'}/{name}/actions/runners", _PAGE)
        return [runner for page in pages for runner in items_of(page, "runners")]
