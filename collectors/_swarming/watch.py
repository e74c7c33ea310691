"""`watch swarming`: one poll of some pools, over pRPC."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .. import Context, Http, Items, Record, RequestFailed, items_of, rfc3339, token_for
from .mapping import END_UNKNOWN, OPEN, Bot, BotEvent, Change, Task, bot_change, bot_changes, task_changes

_PAGE = 1000
_BATCH = 300
_NOT_FOUND = 5
_OVERLAP = timedelta(minutes=5)  # lists lag behind, and clocks differ
_DOWNTIME = timedelta(minutes=30)


def poll(context: Context, state: dict[str, Any]) -> Items:
    server, file = context.options["server"], context.options["token_file"]
    context.cluster(urlsplit(server).netloc)
    token = token_for(server, context, "SWARMING_TOKEN", "SWARMING_SERVER")
    token = Path(file).read_text(errors="replace").strip() if file else token
    with Http(server, context, credentials=(lambda *_: {"Authorization": f"Bearer {token}"}) if token else None) as api:
        for pool in context.options["pool"]:
            yield from _Pool(api, context, pool, state.setdefault(pool, {})).events()


class _Pool:
    """Its state has `listed`, the time of the last poll; `since`; its `open` tasks; and its `bots`."""

    def __init__(self, api: Http, context: Context, name: str, state: dict[str, Any]) -> None:
        self._api, self._context, self._name, self._state = api, context, name, state
        self._now = datetime.now(UTC)
        self._last = datetime.fromisoformat(state["listed"]) if "listed" in state else None
        self._seen: set[str] = set()
        self._open: dict[str, tuple[int, str]] = {}
        """By id, the attempt and the time of its last change."""
        self._hosts: set[str] = set()

    def events(self) -> Items:
        yield from self._tasks()
        has_stale_bots = False
        try:
            yield from self._bots()
        except RequestFailed as error:
            if error.status != 403:
                raise
            self._context.warn(f"The bots of {self._name} are left out, so its idle time is unknown: {error}")
            has_stale_bots = bool(self._state.get("bots"))
        if not has_stale_bots:
            # What --since fetches is not covered: it lacks tasks created earlier, and the bots of the time.
            self._context.covers(self._last or self._now, self._now, pool=self._name)
        self._state["listed"] = self._now.isoformat()

    def _tasks(self) -> Items:
        start, since = (self._last or self._now) - _OVERLAP, self._context.options["since"]
        if since and since.timestamp() < self._state.get("since", self._now.timestamp()):
            start, self._state["since"] = min(start, since), since.timestamp()
        # Lists select by creation. So those that were open are asked for again.
        for query in ({"state": "QUERY_ALL", "start": rfc3339(start)}, {"state": "QUERY_PENDING_RUNNING"}):
            tasks = self._items("Tasks/ListTasks", query | {"tags": [f"pool:{self._name}"]})
            yield from self._context.convert(tasks, self._task)
        ended = sorted(self._state.get("open", {}).keys() - self._seen)
        for first in range(0, len(ended), _BATCH):
            reply = self._api.post("prpc/swarming.v2.Tasks/BatchGetResult", {"taskIds": ended[first : first + _BATCH]})
            yield from self._context.convert(_listed(reply, "results"), self._result)
        # Those of which the server said nothing are asked for again.
        self._state["open"] = {id: self._state["open"][id] for id in ended if id not in self._seen} | self._open

    def _task(self, record: Record[Any]) -> Items:
        task = Task.read(record.value, self._context)
        self._seen.add(task.id)
        changes = task_changes(task, self._context)
        self._open.pop(task.id, None)
        if task.state in OPEN:
            self._open[task.id] = task.attempt, rfc3339(changes[-1]["time"])
        if task.bot_id and not task.deduped_from and self._last and changes[-1]["time"] > self._last:
            self._hosts.add(task.bot_id)
        return self._events(record, [change | {"url": f"{self._api.url}/task?id={task.id}"} for change in changes])

    def _result(self, record: Record[Any]) -> Items:
        match record.value:
            case {"result": result}:
                yield from self._task(Record(result, record.place))
            case {"taskId": str(id), "error": {"code": code}} if code == _NOT_FOUND and id in self._state["open"]:
                self._seen.add(id)
                attempt, time = self._state["open"][id]
                yield from self._events(record, [{"id": id, "attempt": attempt, "time": time, **END_UNKNOWN}])

    def _bots(self) -> Items:
        """A bot's events cost a request. So they are read only to date a change that the list shows."""
        listed = self._items("Bots/ListBots", {"dimensions": [{"key": "pool", "value": self._name}]})
        before: dict[str, str | None] = self._state.get("bots", {})
        reasons: dict[str, str | None] = {}
        for bot in self._context.convert(listed, lambda record: [Bot.read(record.value, self._context)]):
            self._context.shares_hosts(bot.pools)
            # A worker is in one pool: the first of its own that is watched.
            if self._name == min(set(bot.pools) & set(self._context.options["pool"]), default=self._name):
                reasons[bot.bot_id] = bot.out_of_service
            else:
                self._hosts.discard(bot.bot_id)
        was_down = self._last is not None and self._now - self._last > _DOWNTIME
        for id in sorted({*before, *reasons, *self._hosts} - {""}):
            reason = reasons.get(id, "no longer listed")
            if id not in before or reason != before[id] or was_down:
                history = self._history(id, self._last) if self._last else []
                yield from self._events(None, [*history, bot_change(id, self._name, reason, self._now)])
        self._state["bots"] = reasons

    def _history(self, id: str, since: datetime) -> list[Change]:
        def changes(record: Record[Any]) -> list[Change]:
            return bot_changes(
                BotEvent.read(record.value, self._context).model_copy(update={"bot_id": id}), self._context
            )

        query = {"botId": id, "start": rfc3339(since), "end": rfc3339(self._now)}
        try:
            return list(self._context.convert(self._items("Bots/ListBotEvents", query), changes))
        except RequestFailed as error:
            if error.status not in (403, 404):  # either may mean that it was deleted
                raise
            return []

    def _items(self, method: str, query: dict[str, Any]) -> Iterator[Record[Any]]:
        pages = self._api.pages(
            f"prpc/swarming.v2.{method}", query | {"limit": _PAGE}, following=_cursor, method="POST"
        )
        return (item for page in pages for item in _listed(page, "items"))

    def _events(self, record: Record[Any] | None, changes: Iterable[Change]) -> Items:
        for change in changes:
            attrs = change.get("attrs", {}) | {"cluster": urlsplit(self._api.url).netloc}
            yield self._context.event(record, **change | {"pool": self._name, "attrs": attrs})


def _listed(reply: Record[Any], key: str) -> list[Record[Any]]:
    """An empty list is left out of a reply."""
    return [] if isinstance(reply.value, dict) and key not in reply.value else items_of(reply, key)


def _cursor(page: dict[str, Any]) -> dict[str, Any] | None:
    return {"cursor": page["cursor"]} if page.get("cursor") else None
