"""chDB allows one process per folder, and users must never see that."""

import contextlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lifecycle import Tracer
from lifecycle._base.settings import load_settings
from lifecycle._store import open_store
from lifecycle._store.embedded import _UNTIDY_PARTS, _most_parts
from tests.support import event, eventually

pytestmark = pytest.mark.slow

LIFECYCLE = [sys.executable, "-m", "lifecycle"]
THREE_LINES = """
from lifecycle import Tracer
job = Tracer("ci").job("{id}")
job.queued().running().completed()
"""


@contextlib.contextmanager
def started(*arguments, **pipes):
    with subprocess.Popen([*LIFECYCLE, *arguments], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def counts(cli):
    return {row["stage"]: row["count"] for row in json.loads(cli("report", "latency", "--format", "json").stdout)}


def test_with_no_setting_at_all_and_beside_a_consumer(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("LIFECYCLE_HOME")
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    subprocess.run([sys.executable, "-c", THREE_LINES.format(id="first")], check=True)
    assert counts(cli) == {"queued": 1, "running": 1, "total": 1}

    with started("consume", stderr=subprocess.PIPE, text=True) as consumer:
        assert str(tmp_path) in consumer.stderr.readline()
        subprocess.run([sys.executable, "-c", THREE_LINES.format(id="second")], check=True)
        eventually(lambda: not list(tmp_path.rglob("*.sealed")))
        assert counts(cli) == {"queued": 2, "running": 2, "total": 2}
        consumer.terminate()
        assert (consumer.wait(), consumer.stderr.read()) == (0, "Stored 3 events and 0 rejects\n")


def test_several_commands_at_once_on_a_new_store(cli):
    Tracer("ci").job("j").queued().running().completed()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(counts, [cli] * 4)) == [{"queued": 1, "running": 1, "total": 1}] * 4


def test_no_command_holds_the_store_while_it_waits_for_input_or_output(embedded, cli):
    embedded.ingest(event(0, number, "queued") for number in range(5000))
    with (
        started("dump", stdout=subprocess.PIPE) as dump,
        started("import", "events", "-", stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as importer,
    ):
        importer.stdin.write(b"".join(event(0, number, "queued").canonical() + b"\n" for number in range(5000)))
        assert dump.stdout.readline()
        assert cli("sql", "SELECT count() AS n FROM events", "--format", "csv").stdout == "n\n5000\n"
        assert (dump.poll(), importer.poll()) == (None, None)


def test_a_config_xml_in_the_working_folder_is_not_ours(cli, tmp_path):
    (tmp_path / "config.xml").write_text("<project><unclosed>")
    before = {path.name for path in tmp_path.iterdir()}
    assert cli("sql", "SELECT 1 AS n", "--format", "csv", cwd=tmp_path).stdout == "n\n1\n"
    assert {path.name for path in tmp_path.iterdir()} - before == {"home"}


def test_a_new_store_has_nothing_to_wait_for_at_closing(home):
    with open_store(load_settings()):
        assert 0 < _most_parts(home / "store") < _UNTIDY_PARTS // 2


def test_many_short_uses_leave_few_parts(home):
    for number in range(60):
        with open_store(load_settings()) as store:
            store.ingest([event(number, number, "queued")])
    assert max(len(list(table.iterdir())) for table in (home / "store/data/data/default").iterdir()) < 35
    with open_store(load_settings()) as store:
        assert store.value("SELECT count() FROM attempts") == 60
