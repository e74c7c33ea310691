"""`watch kubernetes`: one poll takes the changes since the last one, or lists all objects where those have expired."""

from __future__ import annotations

import functools
import json
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from .. import Context, Items, LifecycleError, Record, Refused, SourceDown
from .cluster import Cluster

if TYPE_CHECKING:
    from httpx2 import Client

# In this order, a pod is known as well as its Events, and its Job and node as well as it is.
_PATHS = {
    "Event": "api/v1{}/events",
    "Pod": "api/v1{}/pods",
    "Job": "apis/batch/v1{}/jobs",
    "Node": "api/v1/nodes",
}
# How long the server keeps a watch open. Its cache sends a bookmark 2 s before that. Without one, the version of a
# quiet namespace's pods would soon be older than what the cache holds.
_WATCH_S, _WATCH_PODS_S = 1, 3
_PAGE = 500
_TIMEOUT_S = 60
_EXPIRED = 410


class _Expired(SourceDown):
    """The server no longer has the changes that were asked for."""


def target(context: Context) -> str:
    return f"{_client_of(context).base_url} {context.options['namespace'] or ''}"


def poll(context: Context, state: dict[str, Any]) -> Items:
    """The state has each kind's last resourceVersion, when it was `polled`, and the cluster's memory."""
    client, namespace, began = _client_of(context), context.options["namespace"], time.time()
    context.cluster(server := client.base_url.netloc.decode())
    cluster, versions, is_whole = Cluster(context, state, began, server), state.setdefault("versions", {}), True
    for kind, path in _PATHS.items():
        if namespace and kind == "Node":
            continue
        feed = _Feed(client, path.format(f"/namespaces/{namespace}" * bool(namespace)), int(versions.get(kind, 0)))
        try:
            cluster.see(feed.changes(_WATCH_PODS_S if kind == "Pod" else _WATCH_S), kind)
        except _Expired:
            is_whole &= kind not in ("Pod", "Node")
            cluster.see_all(feed.listed(), kind, state.get("polled", began))
        versions[kind] = feed.version
    yield from cluster.events()
    cluster.forget()
    if namespace and not context.options["all_jobs"]:
        context.remark("Other namespaces may share the nodes, so no time counts as covered. If not, add --all-jobs.")
    elif is_whole:
        context.covers(datetime.fromtimestamp(state["polled"], UTC), datetime.fromtimestamp(began, UTC))
    elif "polled" in state:
        context.warn("The cluster no longer had the changes since the last poll, so that time is not covered.")
    state["polled"] = began


class _Feed:
    """The objects of one kind. `version` follows what has been read, and is 0 at first."""

    def __init__(self, client: Client, path: str, version: int) -> None:
        self._client, self._path, self.version = client, path, version
        self._place = f"{client.base_url.scheme}://{client.base_url.netloc.decode()}/{path}"

    def changes(self, watch_s: int) -> Iterator[Record[Any]]:
        """All up to now. The server ends a watch on time even if it has more, so one may not be enough."""
        if not self.version:
            raise _Expired(self._place)
        newest, has_more = self._page(limit=1)[1], True
        while has_more and self.version < newest:
            before = self.version
            changes = self._get(watch=1, allowWatchBookmarks="true", timeoutSeconds=watch_s, resourceVersion=before)
            for change in changes:
                match change:
                    case {"type": "ERROR", "object": {"code": int(status)}}:
                        raise self._failure(status, 0)
                    case {"object": {"metadata": {"resourceVersion": str(version)}}} if version.isdecimal():
                        self.version = int(version)
                        has_more &= change.get("type") != "BOOKMARK"
                yield Record(change, self._place)
            has_more &= self.version > before

    def listed(self) -> Iterator[Record[Any]]:
        query: dict[str, Any] = {"limit": _PAGE}
        while query.get("continue", True):
            items, self.version, query["continue"] = self._page(**query)
            yield from (Record(item, self._place) for item in items)

    def _page(self, **query: Any) -> tuple[list[Any], int, object]:
        match self._get(**query):
            case [{"items": list(items), "metadata": {"resourceVersion": str(version), **more}}] if version.isdecimal():
                return items, int(version), more.get("continue")
        raise SourceDown(f"{self._place}: the reply is not Kubernetes's list")

    def _get(self, **query: Any) -> list[Any]:
        import httpx2
        from lightkube import ConfigError

        try:
            reply = self._client.get(self._path, params=query)
            if reply.status_code != 200:
                rest_s = reply.headers.get("Retry-After", "")
                raise self._failure(reply.status_code, int(rest_s) if rest_s.isdecimal() else 0)
            return [json.loads(line) for line in (reply.content.splitlines() if "watch" in query else [reply.content])]
        except (httpx2.LocalProtocolError, UnicodeEncodeError):  # their messages quote the token
            raise Refused("the token holds a line break or another character that HTTP cannot send") from None
        except (httpx2.HTTPError, ConfigError) as error:
            raise SourceDown(f"{self._place}: {error}") from None
        except (ValueError, RecursionError):
            raise SourceDown(f"{self._place}: the reply is not JSON") from None

    def _failure(self, status: int, rest_s: int) -> SourceDown:
        hint = "; it needs the rights to list and watch them" * (status in (401, 403))
        kind = _Expired if status == _EXPIRED else SourceDown
        return kind(f"{self._place}: HTTP {status}{hint}", rest_s)


def _client_of(context: Context) -> Client:
    return _client(context.options["kubeconfig"], context.options["context"])


@functools.cache
def _client(file: str | None, name: str | None) -> Client:
    """It lasts for the whole watch, so that a program that gives tokens is not run at each poll."""
    try:
        from httpx2 import Timeout
        from lightkube import ConfigError, KubeConfig
        from lightkube.config.client_adapter import Client, ConnectionParams
        from yaml import YAMLError
    except ModuleNotFoundError:
        raise LifecycleError("this needs the extra [kubernetes]: pip install 'lightkube>=1.0.2,<2'") from None
    try:
        config = (KubeConfig.from_file(file) if file else KubeConfig.from_env()).get(name)
    except ConfigError as error:
        raise Refused(f"cannot log in to Kubernetes: {error}") from None
    except (YAMLError, KeyError, TypeError, AttributeError):  # their messages may quote a token
        raise Refused(f"{file or 'the default kubeconfig'} is not a valid kubeconfig") from None
    if config is None or config.user is None:
        raise Refused("the kubeconfig's context names no user")
    return Client(config, ConnectionParams(timeout=Timeout(_TIMEOUT_S)))
