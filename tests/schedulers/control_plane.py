"""A real Kubernetes control plane on loopback. It has no kubelet, so a test says what its containers do."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import requests
import yaml

from .processes import background, own_network, until

_SERVER, _ETCD = "https://127.0.0.1:6443", "http://127.0.0.1:2379"
PODS, JOBS = "api/v1/namespaces/default/pods", "apis/batch/v1/namespaces/default/jobs"
_CERTIFICATE = "req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=test"


def now():
    return datetime.now(UTC).replace(microsecond=0)


class ControlPlane:
    def __init__(self, folder):
        self.folder, self.token = folder, secrets.token_hex()
        self.programs = Path(os.environ["LIFECYCLE_TEST_KUBERNETES"])
        self._session = requests.Session()
        self._session.trust_env, self._session.verify = False, str(folder / "tls.crt")

    def call(self, method, path, body=None, check=True):
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        data = body and json.dumps(body, default=datetime.isoformat)
        reply = self._session.request(method, f"{_SERVER}/{path}", data=data, headers=headers, timeout=60)
        assert reply.ok or not check, reply.text
        return reply.ok and reply.json()

    def answers(self, path):
        try:
            return self.call("GET", path, check=False)
        except requests.ConnectionError:
            return False

    def kubeconfig(self, name, token):
        config = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": _SERVER, "certificate-authority": "tls.crt"}}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
        }
        (path := self.folder / f"{name}.yaml").write_text(json.dumps(config))
        return path

    def apply(self, manifest):
        for item in yaml.safe_load_all(manifest.read_text()):
            root = f"{'apis' if '/' in item['apiVersion'] else 'api'}/{item['apiVersion']}"
            place = f"/namespaces/{item['metadata']['namespace']}" if "namespace" in item["metadata"] else ""
            self.call("POST", f"{root}{place}/{item['kind'].lower()}s?fieldValidation=Strict", item)

    def add_node(self, name, cpus):
        self.call("POST", "api/v1/nodes", {"metadata": {"name": name}})
        room, ready = {"cpu": str(cpus), "pods": "20"}, {"type": "Ready", "status": "True", "lastTransitionTime": now()}
        self.call("PATCH", f"api/v1/nodes/{name}/status", {"status": {"allocatable": room, "conditions": [ready]}})
        self.call("PATCH", f"api/v1/nodes/{name}", {"spec": {"taints": None}})

    def add_job(self, name, cpus=1, **more):
        container = {"name": "main", "image": "example.invalid/work", "resources": {"requests": {"cpu": str(cpus)}}}
        pod = {"restartPolicy": "Never", "automountServiceAccountToken": False, "containers": [container]}
        self.call("POST", JOBS, {"metadata": {"name": name}, "spec": {"template": {"spec": pod}, **more}})

    def await_pod(self, job, *, bound=True):
        """The metadata of the Job's pending pod."""
        query = f"{PODS}?labelSelector=job-name={job}&fieldSelector=status.phase=Pending{',spec.nodeName!=' * bound}"
        return until(lambda: self.call("GET", query)["items"], f"{job} has a pod")[0]["metadata"]

    def start(self, pod):
        self._report(pod, "Running", {"running": {"startedAt": (started := now())}})
        return started

    def finish(self, pod, started, code):
        run = {"exitCode": code, "startedAt": started, "finishedAt": now()}
        self._report(pod, "Failed" if code else "Succeeded", {"terminated": run, "running": None})
        return run["finishedAt"]

    def _report(self, pod, phase, state):
        container = {"name": "main", "image": "work", "imageID": "", "restartCount": 0, "ready": False, "state": state}
        self.call(
            "PATCH", f"{PODS}/{pod['name']}/status", {"status": {"phase": phase, "containerStatuses": [container]}}
        )

    def remove(self, pod):
        self.call("DELETE", f"{PODS}/{pod['name']}?gracePeriodSeconds=0")
        until(lambda: not self.answers(f"{PODS}/{pod['name']}"), "the pod is gone")

    def expire_watches(self):
        version = self.call("GET", PODS)["metadata"]["resourceVersion"]
        subprocess.run([self.programs / "etcdctl", "--endpoints", _ETCD, "compact", version], check=True)


@contextmanager
def running_control_plane(folder):
    own_network()
    plane = ControlPlane(folder)
    openssl = ["openssl", *_CERTIFICATE.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(openssl, cwd=folder, check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{plane.token},admin,admin,system:masters\n")
    client = f"--kubeconfig={plane.kubeconfig('admin', plane.token)} --leader-elect=false --secure-port=0"
    with ExitStack() as daemons:

        def start(name, options):
            command = [plane.programs / name, *options.split()]
            daemons.enter_context(background(command, folder / f"{name}.log", {}, patience_s=0))

        start("etcd", f"--data-dir={folder}/etcd --unsafe-no-fsync")
        # This etcd cannot tell a watch's progress, which the cache needs.
        start(
            "kube-apiserver",
            f"--etcd-servers={_ETCD} --watch-cache=false --bind-address=127.0.0.1 --advertise-address=127.0.0.1 "
            f"--endpoint-reconciler-type=none --tls-cert-file={folder}/tls.crt --tls-private-key-file={folder}/tls.key "
            f"--token-auth-file={folder}/tokens.csv --authorization-mode=RBAC --service-account-issuer={_SERVER} "
            f"--service-account-key-file={folder}/tls.key --service-account-signing-key-file={folder}/tls.key "
            "--service-cluster-ip-range=10.96.0.0/24",
        )
        until(lambda: plane.answers("api/v1/namespaces/default"), "the API server answers")
        start("kube-scheduler", client)
        start("kube-controller-manager", f"{client} --controllers=job-controller,serviceaccount-controller")
        until(lambda: plane.answers("api/v1/namespaces/default/serviceaccounts/default"), "the controllers run")
        yield plane
