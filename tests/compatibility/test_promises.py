import json
import tarfile

import pytest

from lifecycle._base.settings import load_settings
from lifecycle._present.output import to_json
from lifecycle._store import maintenance, open_store
from tests.compatibility.surface import PROMISED, surface
from tests.support import tables


@pytest.mark.slow
def test_every_promised_name_is_there_and_every_public_name_is_promised(tmp_path):
    promised, found = set(PROMISED.read_text().splitlines()), surface(tmp_path)
    assert sorted(promised - found) == [], "programs may rely on these"
    assert sorted(found - promised) == [], "make these private, or run: python -m tests.compatibility"


@pytest.fixture(params=["format-1", "format-1-tables-2", "format-1-tables-8"])
def released(request, home):
    """Unpacks a home that a released version wrote, and gives what its tables held for each system."""
    folder = PROMISED.with_name(request.param)
    with tarfile.open(folder / "home.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(home.parent)
    return json.loads((folder / "tables.json").read_text())


def assert_whole(store, system, released):
    """Later versions may add columns. A line and a trace ID hold the system's name, so only the store's own match."""
    found = json.loads(to_json(tables(store)))
    for name, rows in released.items():
        columns = rows[0].keys() - ({"system", "line", "trace_id"} if system != "in-store" else set())
        own = [row for row in found[name] if row["system"] == system]
        assert [{key: row[key] for key in columns} for row in own] == [
            {key: row[key] for key in columns} for row in rows
        ]
    causes = store.query("SELECT cause FROM rejects WHERE system = {system:String}", {"system": system}).rows
    assert causes == [{"cause": "atempt: unknown field"}]


def test_a_released_store_and_log_open_whole(released):
    with open_store(load_settings()) as store:
        assert_whole(store, "in-store", released)
        assert_whole(store, "in-log", released)
        maintenance.rebuild(store)
        assert_whole(store, "in-store", released)


# The later homes have the same lines, and would ship them to the same topic.
@pytest.mark.parametrize("released", ["format-1"], indirect=True)
def test_released_lines_pass_through_kafka_whole(released, kafka, cli):
    cli("ship", "--once", "--kafka", kafka.bootstrap)
    cli("consume", "--once", "--kafka", kafka.bootstrap, status=1)
    with open_store(load_settings()) as store:
        assert_whole(store, "in-kafka", released)
