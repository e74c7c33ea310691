"""`watch kubernetes`: one poll takes the changes since the last one, or lists all objects where those have expired."""

from __future__ import annotations

import functools
import json
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from lifecycle.events import Event

from .. import Context, LifecycleError, Record, Refused, Reject, SourceDown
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
_PAGE = 500
_TIMEOUT_S = 60
_EXPIRED = 410


class _Expired(SourceDown):
    """The server no longer has the changes that were asked for."""


def target(context: Context) -> str:
    return f"{_client_of(context).base_url} {context.options['namespace'] or ''}"


def poll(context: Context, state: dict[str, Any]) -> Iterator[Event | Reject]:
    """The state has each kind's last resourceVersion, when it was `polled`, and the cluster's memory."""
    client, namespace, began = _client_of(context), context.options["namespace"], time.time()
    context.cluster(client.base_url.netloc.decode())
    cluster, versions, missed_pods = Cluster(context, state, began), state.setdefault("versions", {}), False
    for kind, path in _PATHS.items():
        if namespace and kind == "Node":
            continue
        feed = _Feed(client, path.format(f"/namespaces/{namespace}" * bool(namespace)), versions.get(kind))
        try:
            cluster.see(feed.changes(), kind)
        except _Expired:
            missed_pods |= kind == "Pod"
            cluster.see(feed.listed(), kind)
            cluster.end_unlisted(kind, state.get("polled", began))
        versions[kind] = feed.version
    yield from cluster.events()
    cluster.forget()
    if missed_pods and "polled" in state:
        context.warn("The cluster no longer had the changes since the last poll, so that time is not covered.")
    if not missed_pods:
        context.covers(datetime.fromtimestamp(state["polled"], UTC), datetime.fromtimestamp(began, UTC))
    state["polled"] = began


class _Feed:
    """The objects of one kind. `version` follows what has been read."""

    def __init__(self, client: Client, path: str, version: str | None) -> None:
        self._client, self._path, self.version = client, path, version

    def changes(self) -> Iterator[Record[Any]]:
        if self.version is None:
            raise _Expired(self._path)
        # The server sends what it has, and ends the reply after this long.
        query = {"watch": "1", "timeoutSeconds": "1", "resourceVersion": self.version}
        for change in self._values(query):
            if change["type"] == "ERROR":
                raise self._failure(change["object"].get("code"), 0)
            yield Record(change, self._path)
            self.version = change["object"]["metadata"]["resourceVersion"]

    def listed(self) -> Iterator[Record[Any]]:
        query = {"limit": str(_PAGE), "continue": ""}
        while True:
            [page] = self._values(query)
            yield from (Record(item, self._path) for item in page["items"])
            self.version, query["continue"] = page["metadata"]["resourceVersion"], page["metadata"].get("continue")
            if not query["continue"]:
                return

    def _values(self, query: dict[str, str]) -> Iterator[Any]:
        import httpx2
        from lightkube import ConfigError

        try:
            with self._client.stream("GET", self._path, params=query) as reply:
                if reply.status_code != 200:
                    rest_s = reply.headers.get("Retry-After", "")
                    raise self._failure(reply.status_code, int(rest_s) if rest_s.isdecimal() else 0)
                yield from map(json.loads, reply.iter_lines() if "watch" in query else [reply.read()])
        except (httpx2.HTTPError, ConfigError, json.JSONDecodeError) as error:
            raise SourceDown(f"{self._client.base_url.join(self._path)}: {error}") from None

    def _failure(self, status: int, rest_s: int) -> SourceDown:
        hint = "; it needs the rights to list and watch them" * (status in (401, 403))
        kind = _Expired if status == _EXPIRED else SourceDown
        return kind(f"{self._client.base_url.join(self._path)}: HTTP {status}{hint}", rest_s)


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
