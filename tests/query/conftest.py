import pytest

from lifecycle._base.settings import load_settings
from lifecycle._store import open_store
from lifecycle.query import connect
from tests.reports.helpers import life, note
from tests.serve.server import ODD


@pytest.fixture(scope="package")
def filled_home(tmp_path_factory):
    """One slot. `a` runs for an hour, `b` waits 50 minutes for it, and a job with an odd id waits on."""
    home = tmp_path_factory.mktemp("query")
    events = [
        note(0, "linux", "max_slots", value=1),
        *life("a", (0, "queued"), (0, "running"), (3600, "completed"), pool="linux", attrs={"user": "ann"}),
        *life("b", (600, "queued"), (3600, "running"), (5400, "completed"), pool="linux", attrs={"user": "bob"}),
        *life(ODD, (5000, "queued"), pool="odd", name=ODD),
        *life("twin", (0, "blocked"), system="one"),
        *life("twin", (0, "blocked"), system="two"),
    ]
    with open_store(load_settings(home=home, clickhouse="")) as store:
        store.ingest(events)
    return home


@pytest.fixture(scope="package")
def asked(filled_home):
    with connect(home=filled_home, clickhouse="") as store:
        yield store
