"""Kubernetes: a pod is a job, and a node is a worker. The mapping of states is at the top of `pods` and `nodes`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .. import Collector, Context, Items, Option, Refused, Source, Watcher
from . import watch
from .cluster import Cluster
from .slots import Slot, parse_slot

GOOD_FILE = "kubectl get pods,jobs,nodes,events --all-namespaces -o json > cluster.json"
_API_VERSION = re.compile(r'"apiVersion"\s*:\s*"(batch/)?v1"')
_KIND = re.compile(r'"kind"\s*:\s*"((Pod|Job|Node|Event)(List)?|List|Status)"')
_NOT_JSON = re.compile(r"apiVersion: (batch/)?v1\n|(NAMESPACE +)?NAME +READY +STATUS +RESTARTS")

_OPTIONS = (
    Option(
        "slot",
        "What one slot is: cpu (the default), cpu=100m, memory=1Gi, nvidia.com/gpu or pods.",
        "RESOURCE[=AMOUNT]",
        Slot("cpu"),
        parse_slot,
    ),
    Option("pool-label", "The nodes' label whose values are the pools. By default the cluster is one pool.", "KEY"),
)


def _recognise(source: Source) -> bool:
    if _NOT_JSON.match(source.head):
        raise Refused(f"it is not JSON. Make a good one with: {GOOD_FILE}")
    return bool(_API_VERSION.search(source.head) and _KIND.search(source.head))


def _read(sources: Sequence[Source], context: Context) -> Items:
    cluster = Cluster(context, {})
    for source in sources:
        with context.reading(source):
            if not source.is_json:
                raise Refused(f"it is not JSON. Make a good one with: {GOOD_FILE}")
            cluster.see(source.json("items"))
    yield from cluster.events()
    cluster.remark_on_jobs()


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]{1,63}", text):
        raise ValueError(f"{text!r} is not a namespace's name")
    return text


COLLECTOR = Collector(
    name="kubernetes",
    summary="Kubernetes pods, Jobs, nodes and Events: `kubectl get -o json`, or watch streams",
    help=f"Name all the files in one command, so that they are joined. To save a cluster:\n  {GOOD_FILE}",
    read=_read,
    recognise=_recognise,
    options=_OPTIONS,
    cannot_show=(
        "pods that were deleted before a snapshot, which `watch kubernetes` sees",
        "a Job's wait before it has a pod, until it has one, or its back-off between pods",
        "when a node was cordoned or deleted",
        "who made a pod",
    ),
    together=True,
    watch=Watcher(
        poll=watch.poll,
        summary="A Kubernetes cluster's pods and nodes",
        help="It logs in with its pod's service account, else with ~/.kube/config, and only lists and watches.",
        options=(
            *_OPTIONS,
            Option("kubeconfig", "The file to log in with.", "FILE", env="KUBECONFIG"),
            Option("context", "The file's context, if not the current one.", "NAME"),
            Option("namespace", "Only this namespace's pods, and no nodes.", "NAME", parse=_namespace),
            Option("all-jobs", "No other namespace uses its nodes, so its time counts as covered.", flag=True),
        ),
        interval_s=10,
        target=watch.target,
    ),
)
