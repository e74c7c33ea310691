"""Kafka with TLS and SASL/SCRAM, and ClickHouse with a password."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import ClickHouse
from tests.support import event

WRONG = "not-the-s3cret"
LINE = event(0, "imported", "queued").canonical() + b"\n"


@pytest.fixture
def secure(kafka, use_kafka, use_clickhouse, monkeypatch, cli):
    """All settings are right, and one event waits in the local log."""
    monkeypatch.setenv("LIFECYCLE_KAFKA", kafka.secure_bootstrap)
    monkeypatch.setenv("LIFECYCLE_KAFKA_OPTIONS", json.dumps(kafka.secure_options))
    cli("emit", "queued", "emitted", "--system", "ci", "--no-ship")


def stored_ids(cli, **options):
    done = cli("sql", "SELECT id FROM attempts ORDER BY id", "--format", "json", **options)
    return [row["id"] for row in json.loads(done.stdout)]


def error_of(done, *secrets):
    assert not any(secret in done.stdout + done.stderr for secret in (WRONG, *secrets))
    (line,) = done.stderr.splitlines()
    return line


def test_ship_import_and_consume_connect(secure, cli, kafka, clickhouse, tmp_path):
    runs = [
        cli("ship", "--once"),
        cli("import", "events", "-", input=LINE),
        cli("consume", "--once", "--home", tmp_path / "consumer"),
        cli("status"),
    ]
    assert stored_ids(cli) == ["emitted", "imported"]
    output = "".join(done.stdout + done.stderr for done in runs)
    assert clickhouse.password not in output
    assert kafka.secure_options["sasl_plain_password"] not in output


def test_a_wrong_kafka_password_is_one_clear_line(secure, cli, kafka):
    options = json.dumps(kafka.secure_options | {"sasl_plain_password": WRONG})

    def error(command):
        return error_of(cli(*command.split(), "--kafka-options", options, input=LINE, status=1))

    # Side by side, because each tries for some seconds before it gives up.
    with ThreadPoolExecutor() as pool:
        errors = set(pool.map(error, ["ship --once", "import events -", "consume --once"]))
    for line in errors:
        assert f"Kafka at {kafka.secure_bootstrap}" in line
        assert "wrong name or password" in line


def test_a_broker_whose_certificate_is_not_trusted_is_refused(secure, cli, kafka):
    options = {name: value for name, value in kafka.secure_options.items() if name != "ssl_cafile"}
    done = cli("ship", "--once", "--kafka-options", json.dumps(options), status=1)
    assert "certificate verify failed" in error_of(done, options["sasl_plain_password"])


@pytest.mark.parametrize("command", ["import events -", "consume", "report latency"])
def test_a_wrong_clickhouse_password_is_one_clear_line(cli, clickhouse, command):
    url = clickhouse.url("any").replace(clickhouse.password, WRONG)
    done = cli(*command.split(), "--clickhouse", url, input=LINE, status=1, timeout=60)
    assert error_of(done).endswith("refused the user lifecycle: wrong name or password")


@pytest.mark.servers
def test_a_clickhouse_password_may_hold_any_character(cli, tmp_path):
    with ClickHouse(tmp_path / "server", password="p@ss:w/rd #?%") as server:
        settings = {"LIFECYCLE_CLICKHOUSE": server.url("x")}
        cli("import", "events", "-", input=LINE, env=settings)
        assert stored_ids(cli, env=settings) == ["imported"]
