"""`watch airflow` against a real Airflow, as a user with the role Viewer."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests

from .processes import background, own_network, until

pytestmark = pytest.mark.schedulers

URL = "http://127.0.0.1:8080"
PASSWORDS = {"admin": secrets.token_hex(), "reader": secrets.token_hex()}
SETTINGS = {
    "API__HOST": "127.0.0.1",
    "API__BASE_URL": URL,
    "API__MAXIMUM_PAGE_LIMIT": "3",
    "CORE__EXECUTION_API_SERVER_URL": f"{URL}/execution/",
    "CORE__LOAD_EXAMPLES": "False",
    "CORE__PARALLELISM": "4",
    "CORE__HOSTNAME_CALLABLE": "socket.gethostname",
    "CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,reader:viewer",
    "WORKERS__EXECUTION_API_TIMEOUT": "120",
}


@pytest.fixture
def airflow(tmp_path, monkeypatch):
    """Calls the API as its administrator."""
    own_network()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (folder := tmp_path / "airflow/dags").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("airflow_dag.py"), folder)
    (folder.parent / "simple_auth_manager_passwords.json.generated").write_text(json.dumps(PASSWORDS))
    env = {f"AIRFLOW__{name}": value for name, value in SETTINGS.items()} | {
        "PATH": f"{os.environ['LIFECYCLE_TEST_AIRFLOW']}:/usr/bin:/bin",
        "AIRFLOW_HOME": str(folder.parent),
    }
    for command in ("db migrate", "dags reserialize"):
        subprocess.run(["airflow", *command.split()], env=env, check=True)

    def log_in():
        try:
            return requests.post(f"{URL}/auth/token", json={"username": "admin", "password": PASSWORDS["admin"]}).json()
        except requests.ConnectionError:
            return None

    def call(method, path, body=None):
        reply = requests.request(method, f"{URL}/api/v2/{path}", json=body, headers=headers)
        assert reply.ok, reply.text
        return reply.content and reply.json()

    with ExitStack() as daemons:
        for command in (["api-server"], ["scheduler", "--skip-serve-logs"]):
            daemons.enter_context(background(["airflow", *command], tmp_path / f"{command[0]}.log", env))
        headers = {"Authorization": f"Bearer {until(log_in, 'Airflow answers', 300)['access_token']}"}
        yield call


def test_stages_match_what_happened(airflow, cli, ask, monkeypatch, tmp_path):
    def watch(*options, status=0):
        """A new command each time, so each poll but the first follows a restart."""
        return cli("watch", "airflow", URL, "--once", *options, status=status)

    def attempts(system):
        sql = f"""
            SELECT splitByChar('/', id)[-1] AS task, attempt, any(a.outcome) AS outcome, any(a.needs) AS needs,
                any(toFloat64(a.end_time)) AS end,
                arraySort((_, n) -> n, groupArray((s.stage, toFloat64(s.start_time))), groupArray(position)) AS stages
            FROM attempts AS a JOIN stages AS s USING (system, id, attempt)
            WHERE system = '{system}' GROUP BY id, attempt
        """
        return {(row["task"], row["attempt"]): row for row in ask("sql", sql)}

    assert "set AIRFLOW_USERNAME" in watch(status=1).stderr
    monkeypatch.setenv("AIRFLOW_USERNAME", "reader")
    monkeypatch.setenv("AIRFLOW_PASSWORD", PASSWORDS["reader"])
    monkeypatch.setenv("AIRFLOW_TOKEN", "expired")
    airflow("POST", "pools", {"name": "one_slot", "slots": 1})
    watch()
    airflow("POST", "dags/story/dagRuns", {"dag_run_id": "run:1", "logical_date": None})
    until(lambda: airflow("GET", "pools/one_slot")["running_slots"], "a shard runs", 300)
    watch()
    until(lambda: airflow("GET", "dags/story/dagRuns/run:1")["end_date"], "the run is over", 300)
    watch()
    watch("--system", "later", "--since", "1h")

    lines = [line.split() for line in (tmp_path / "airflow/starts").read_text().splitlines()]
    truth = {(task + "[1]" * (index == "1"), int(number)): float(time) for task, index, number, time in lines}
    for system in ("airflow", "later"):
        found = attempts(system)
        assert found.keys() == {*truth, ("sensor", 1)}
        for key, began in truth.items():
            assert [stage for stage, _ in found[key]["stages"]] == ["blocked", "queued", "provisioning", "running"]
            assert dict(found[key]["stages"])["running"] <= began <= found[key]["end"]
        assert [found["flaky", number]["outcome"] for number in (1, 2)] == ["failure", "success"]
        assert dict(found["flaky", 2]["stages"])["queued"] >= found["flaky", 1]["end"] + 3
        assert [stage for stage, _ in found["sensor", 1]["stages"]].count("suspended") == 1
        assert found["gather", 1]["needs"] == [
            f"story/run:1/{name}" for name in ("flaky", "sensor", "shard", "shard[1]")
        ]

    # The shard that came second waited for the other to leave the pool.
    first, second = sorted((found["shard", 1], found["shard[1]", 1]), key=lambda row: row["end"])
    assert dict(second["stages"])["provisioning"] >= first["end"] >= dict(second["stages"])["queued"] + 4
    why = ask("why", f"story/run:1/{second['task']}", "--system", "airflow")
    assert next(iter(why["causes"])) == "busy"
