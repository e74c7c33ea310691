import json

import pytest

from lifecycle.query import connect
from tests.eta.test_eta import LATER, busy_history, one_at_a_time
from tests.serve.server import ServeHere, lines
from tests.support import at
from tests.why.test_why import cap


@pytest.mark.slow
def test_python_and_http_give_the_commands_answers(quick_cli, home):
    events = [*cap(0, 1), *busy_history()[:300], *one_at_a_time([LATER] * 3, "new", name="unit")]
    quick_cli("import", "events", "-", input=lines(*events))
    then = at(LATER + 50).isoformat()
    asked = {
        "new-2": {"id": "new-2"},
        "--pool p --slots 1": {"pool": "p", "slots": 1},
        "--backtest": {"backtest": True},
    }
    wanted = [json.loads(quick_cli("eta", *words.split(), "--at", then, "--format", "json").stdout) for words in asked]
    assert [answer["ahead"] for answer in wanted[:2]] == [1, 2]
    with connect() as store:
        job, new, backtest = (store.eta(at=then, **options) for options in asked.values())
    assert (job.summary, new["p90"], backtest.rows) == (wanted[0]["summary"], wanted[1]["p90"], wanted[2])
    with ServeHere(home) as server:
        assert [server.get("/v1/eta", params=params | {"at": then}).json() for params in asked.values()] == wanted
        assert server.get("/v1/eta").status_code == 400
        why = server.get("/v1/jobs/new-2", params={"at": then, "by": "name"}).json()["why"]
        assert (why["eta"], why["held_by"][0]["name"]) == (wanted[0], "unit")
