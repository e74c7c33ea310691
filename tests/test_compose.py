"""docker-compose.yml without a container engine: its own commands, settings and health checks, as plain processes.

Only addresses and paths are changed, to free ports on loopback and scratch folders.
"""

import collections
import contextlib
import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
import yaml

from lifecycle import trace_id
from tests.servers import ClickHouse, Jaeger, Kafka
from tests.servers.cache import require, run
from tests.servers.fixtures import skip_without_tools
from tests.servers.jaeger import VERSION as JAEGER_VERSION
from tests.servers.jaeger import fetch_jaeger
from tests.servers.kafka import VERSION as KAFKA_VERSION
from tests.servers.process import HOST, Server, fetch, free_port
from tests.support import eventually

ROOT = Path(__file__).parent.parent
SECRETS = {"CLICKHOUSE_PASSWORD": "pw4compose", "LIFECYCLE_TOKEN": "0123456789abcdef0123456789abcdef"}
TEXT = re.sub(r"\$\{(\w+):\?[^}]*\}", lambda match: SECRETS[match[1]], (ROOT / "docker-compose.yml").read_text())
SERVICES = yaml.safe_load(TEXT)["services"]


class Loopback:
    """Gives each port of the compose file a free one. No two services there use the same number."""

    def __init__(self):
        self.ports = collections.defaultdict(free_port)

    def __call__(self, text):
        text = re.sub(r"^(\d{4,5})$", lambda match: str(self.ports[int(match[1])]), str(text))
        hosts = "|".join(["0.0.0.0", "127.0.0.1", "(?<=//)", *SERVICES])
        text = re.sub(rf"(?:{hosts}):(\d{{4,5}})\b", lambda match: f"{HOST}:{self.ports[int(match[1])]}", text)
        return text.replace("0.0.0.0", HOST)

    def environment(self, service):
        return {name: self(value) for name, value in SERVICES[service]["environment"].items()}

    def healthy(self, service):
        kind, program, *arguments = SERVICES[service]["healthcheck"]["test"]
        assert kind == "CMD"
        program = sys.executable if program == "python" else require(program, "A health check")
        return subprocess.run([program, *map(self, arguments)], capture_output=True).returncode == 0


class ComposeKafka(Kafka):
    def __init__(self, folder, local):
        super().__init__(folder)
        self.environment = os.environ | local.environment("kafka") | {"KAFKA_LOG_DIRS": str(self.folder / "data")}

    def command(self):
        # As in the image: this class turns the KAFKA_* variables into server.properties, and formats the data folder.
        empty = self.folder / "empty"
        empty.mkdir()
        (empty / "server.properties").touch()
        for name in ("log4j2.yaml", "tools-log4j2.yaml"):
            (empty / name).write_text("Configuration: {Loggers: {Root: {level: WARN}, Logger: []}}\n")
        folders = ["--default-configs-dir", empty, "--mounted-configs-dir", empty, "--final-configs-dir", self.folder]
        run(self.java("kafka.docker.KafkaDockerWrapper", "setup", *folders), self.folder, **self.environment)
        return self.java("kafka.Kafka", "server.properties")


class ComposeJaeger(Jaeger):
    def __init__(self, folder, local):
        super().__init__(folder)
        self._local = local
        self.url = local("http://jaeger:16686")

    def command(self):
        source, target, _ = SERVICES["jaeger"]["volumes"][0].split(":")
        data = SERVICES["jaeger"]["volumes"][1].split(":")[1]
        config = self.folder / "config.yaml"
        config.write_text(self._local((ROOT / source).read_text()).replace(f" {data}/", f" {self.folder}/"))
        return [fetch_jaeger(), *(config if word == target else word for word in SERVICES["jaeger"]["command"])]

    def ready(self):
        return self._local.healthy("jaeger")


class ComposeLifecycle(Server):
    def __init__(self, folder, local, service):
        super().__init__(folder)
        self._local, self._service = local, service
        self.environment = os.environ | local.environment(service) | {"LIFECYCLE_HOME": str(self.folder)}

    def command(self):
        return [sys.executable, "-m", "lifecycle", *map(self._local, SERVICES[self._service]["command"])]

    def ready(self):
        return self._local.healthy(self._service)


@pytest.mark.servers
def test_the_services_work_together_and_keep_their_data(tmp_path, cli):
    local = Loopback()
    account = local.environment("clickhouse")
    clickhouse = ClickHouse(tmp_path / "clickhouse", account["CLICKHOUSE_USER"], account["CLICKHOUSE_PASSWORD"])
    clickhouse.port = local.ports[8123]
    jaeger = ComposeJaeger(tmp_path / "jaeger", local)
    consumer, serve = (ComposeLifecycle(tmp_path / name, local, name) for name in ("consumer", "serve"))
    with skip_without_tools(), contextlib.ExitStack() as stack:
        for server in (ComposeKafka(tmp_path / "kafka", local), clickhouse, jaeger, consumer, serve):
            stack.enter_context(server)
        assert local.healthy("clickhouse")

        from_the_host = {"LIFECYCLE_KAFKA": local(SERVICES["kafka"]["ports"][0].rpartition(":")[0])}
        for state, id_ in (("queued", "waiting"), ("queued", "done"), ("completed", "done")):
            cli("emit", state, id_, "--system", "ci", "--pool", "linux", env=from_the_host)
        cli("ship", "--once", env=from_the_host)
        jaeger.wait_for_trace(trace_id("ci", "done"), spans=2)

        authorised = {"Authorization": f"Bearer {SECRETS['LIFECYCLE_TOKEN']}"}
        request = urllib.request.Request(local("http://serve:8450/v1/pending"), headers=authorised)
        eventually(lambda: [(row["pool"], row["pending"]) for row in json.loads(fetch(request))] == [("linux", 1)])

        jaeger.stop()
        jaeger.start()
        assert len(jaeger.trace(trace_id("ci", "done"))["spans"]) == 2
        clickhouse.kill()
        cli("emit", "running", "waiting", "--system", "ci", env=from_the_host)
        cli("ship", "--once", env=from_the_host)
        eventually(lambda: not local.healthy("consumer"))
        assert consumer.running


def test_ports_are_on_loopback_and_images_are_the_versions_tested():
    assert all(port.startswith("127.0.0.1:") for service in SERVICES.values() for port in service.get("ports", ()))
    assert SERVICES["kafka"]["image"] == f"apache/kafka:{KAFKA_VERSION}"
    assert SERVICES["jaeger"]["image"] == f"jaegertracing/jaeger:{JAEGER_VERSION}"


def test_compose_accepts_the_file():
    with skip_without_tools():
        compose = require("docker-compose", "Checking the Compose file")
    config = json.loads(run([compose, "config", "--format", "json"], ROOT, **SECRETS))
    assert config["services"].keys() == SERVICES.keys()
