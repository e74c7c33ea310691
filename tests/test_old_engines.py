"""ClickHouse's long-term releases run every query, and give the answers that the newest gives."""

import random
import re
import tempfile
from pathlib import Path

import pytest

from lifecycle._ask.reports import REPORTS
from lifecycle._base.errors import LifecycleError
from lifecycle._base.settings import load_settings
from lifecycle._base.sql import named_queries, read_sql
from lifecycle._store import checkpoints, connect, connection, schema
from lifecycle._store.connection import Server
from lifecycle._store.database import Database
from tests.histories import random_histories
from tests.serve.server import ServeHere, lines
from tests.servers import OldClickHouse
from tests.servers.clickhouse import OLD_ENGINES
from tests.support import at, event, tables

pytestmark = pytest.mark.servers

ROOT = Path(__file__).parents[1]
# Fixed instants give answers that can be compared. One with events after it takes far longer to plan, so few use it.
AFTER_ALL = ["--at", "2026-03-09T00:00:00Z"]
MIDWAY = ["--at", at(2000).isoformat()]
EVENTS = [
    *random_histories(random.Random(1), 120),
    event(0, "p", kind="pool", note="max_slots", value=2),
    event(0, "vm", "running", kind="worker", pool="p"),
    event(0, "nic", "running", kind="resource", parent="vm"),
    event(0, "first", "queued", pool="p", group_id="g"),
    event(10, "first", "running", host="vm"),
    event(3000, "first", "killed"),
    event(0, "second", "queued", pool="p", group_id="g", needs=["first"]),
    event(3000, "second", "running", host="vm"),
    event(3600, "second", "completed"),
]
NEEDED = {"critical-path": ["--group-id", "g"], "compare": ["--split", at(100).isoformat()]}
QUESTIONS = [
    *(["report", name, *NEEDED.get(name, []), *AFTER_ALL] for name in REPORTS),
    *(["report", name, "--every", "1d", *AFTER_ALL] for name in ("pending", "capacity")),
    ["report", "pending", "--list", *AFTER_ALL],
    ["report", "latency", "--censored", "--by", "month,size", "--tz", "Europe/Oslo", *AFTER_ALL],
    ["report", "latency", "--kind", "group", "--by", "weekday", "--tz", "+05:30", *AFTER_ALL],
    ["report", "latency", "--by", "step", *AFTER_ALL],
    ["why", "second", *AFTER_ALL],
    *(["report", name, *MIDWAY] for name in ("pending", "latency")),
    ["why", "second", *MIDWAY],
    ["eta", "--backtest", "--list", *AFTER_ALL],
    ["show", "second", *MIDWAY],
    ["what-if", "--pool", "p", "--max-slots", "4", *AFTER_ALL],
]
PAGES = """
    / /metrics /pool?system=ci&pool=p /group?group_id=g /search?q=first /job?id=second /worker?id=vm /reports/errors
"""
OWN_QUERY = """
    SELECT count() AS a, sum(seconds_in_period) AS b,
        (SELECT count() FROM events) AS c, (SELECT count() FROM attempts) AS d, (SELECT count() FROM rejects) AS e
    FROM stages
"""
# For the statements that no command above reaches, by the start of a parameter's type.
ANY_VALUE = {"Array": [], "String": "2026-03-02", "DateTime": at(0), "Date": "2026-03-02", "Identifier": "name", "": 1}
ANY_SQL = {"lines": "('')", "hosts": "('vm')", "ids": "('first')", "first": "('first')", "entities": "id = 'first'"}
COMMENT = re.compile(r"^ *--.*\n", re.MULTILINE)
# What the package may replace before it sends a statement: $name, a parameter, and the call of a parameterized view.
REPLACED = re.compile(r"\$\w+|{\w+:[^{}]+}|\b_\w+\((?:[^()]|\([^()]*\))*\)")


def begin_as_first_release(url):
    """With one job, so that the next command has something to upgrade."""
    database, file = Database(Server(url)), schema.migration_files()[1]
    for statement in (schema.CHANGES["create_migrations"], *schema.statements(file)):
        database.raw(statement)
    database.insert("_migrations", ("version", "name"), [(1, file)])
    database.insert_lines("_events", ["line"], [event(0, "released", "queued").canonical()], "LineAsString")
    row = {
        "system": "ci",
        "kind": "job",
        "id": "released",
        "attempt": 1,
        "version": 2**32 + 1,
        "state": "queued",
        "start_time": at(0),
    }
    row |= {"stage_names": ["queued"], "stage_steps": [""], "stage_starts": [at(0)]}
    database.insert("_attempts", row, [list(row.values())])


def tour(quick_cli, url, own_query):
    """Runs the commands on a new database, and returns their answers."""

    def run(*words, status=0, **options):
        return quick_cli(*words, "--clickhouse", url, status=status, **options).stdout

    begin_as_first_release(url)
    run("import", "events", "-", input=lines(*EVENTS) + b"not JSON\n", status=1)
    run("import", "slurm", ROOT / "tests/fixtures/cases/sacct-one-week.psv", "--tz", "UTC", "--slots", "cpu=10")
    # Enough to make a checkpoint, and then to move it.
    for numbers in (range(checkpoints.MIN_EVENTS), range(checkpoints.MIN_EVENTS, checkpoints.MIN_EVENTS + 300)):
        reboots = [event(n, "dut", ("running", "stopped")[n % 2], system="rack", kind="worker") for n in numbers]
        run("import", "events", "-", input=lines(*reboots))
    answers, failures = {}, {}
    for words in QUESTIONS:
        done = quick_cli(
            *words, "--format", "csv" if words[0] == "report" else "json", "--clickhouse", url, status=None
        )
        (failures if done.returncode else answers)[" ".join(words)] = done.stderr if done.returncode else done.stdout
    assert not failures, "\n".join(f"{question}: {error}" for question, error in failures.items())
    assert "queued" in run("show", "released")
    answers["own"] = run("report", own_query, "--pool", "p", *AFTER_ALL)
    answers["dump"] = run("dump", "--rejects", "--since", at(100).isoformat())
    run("rebuild")
    with tempfile.TemporaryDirectory() as folder:
        run("prune", "--older-than", at(3300).isoformat(), "--archive", Path(folder, "archive.jsonl"), "--yes")
    run("forget", "--system", "lab", "--yes")
    assert "2026-03-02" in run("status")
    return answers | tables(connect(load_settings(clickhouse=url)))


def rounded(answer):
    """Engines add floats in different orders, which changes the last digits. Each import has its own time."""
    answer = re.sub(r"(stated_at\W+)[\dT:.-]+Z", r"\1", str(answer))
    return re.sub(r"\d+\.\d{12,}(e-?\d+)?", lambda number: f"{float(number[0]):.12g}", answer)


def statements():
    """Each statement or fragment under queries/, with the named ones of its file."""
    for path in sorted((ROOT / "queries").rglob("*.sql")):
        name = str(path.relative_to(ROOT / "queries"))
        named = named_queries("lifecycle.queries", name)
        for sql in named.values() or [read_sql("lifecycle.queries", name)]:
            yield COMMENT.sub("", sql).strip("; \n"), named


def is_among(sql, sent):
    pieces = REPLACED.split(sql)
    return any(all(piece in other for piece in pieces) for other in sent)


def filled(sql, named):
    return re.sub(r"\$(\w+)", lambda word: ANY_SQL.get(word[1]) or filled(named[word[1]], named), COMMENT.sub("", sql))


def any_params(sql):
    return {
        name: next(value for start, value in ANY_VALUE.items() if type_.startswith(start))
        for name, type_ in re.findall(r"{(\w+):(\w+)", sql)
    }


@pytest.fixture(scope="module")
def newest():
    return {}


@pytest.fixture(scope="module", params=OLD_ENGINES)
def old(request, tmp_path_factory):
    with OldClickHouse(tmp_path_factory.mktemp("old"), request.param) as server:
        assert Database(Server(server.url("db"))).value("SELECT version()").startswith(request.param)
        yield server.url("db")


@pytest.mark.timeout(900)
def test_every_query_runs_and_gives_the_same_answer(
    old, newest, use_clickhouse, quick_cli, home, tmp_path, monkeypatch
):
    own_query = tmp_path / "own.sql"
    own_query.write_text(OWN_QUERY)
    newest.update(newest or tour(quick_cli, use_clickhouse, own_query))
    sent, wrong, raw = [], [], Database.raw

    def recording(self, sql, *more, **options):
        output = raw(self, sql, *more, **options)
        sent.append(COMMENT.sub("", sql))
        return output

    monkeypatch.setattr(Database, "raw", recording)
    for question, answer in tour(quick_cli, old, own_query).items():
        if rounded(answer) != rounded(newest[question]):
            wrong.append(f"{question}:\n{answer}\nwhere the newest gives\n{newest[question]}")
    settings = load_settings(clickhouse=old)
    with ServeHere(home, settings=settings) as server:
        for page in PAGES.split():
            if (answer := server.get(page, follow_redirects=True)).status_code != 200:
                wrong.append(f"{page}: {answer.status_code} {answer.text[-500:]}")

    store = connect(settings)
    for sql, named in statements():
        if sql.startswith(("SELECT", "WITH")) and not is_among(sql, sent):
            whole = filled(sql, named)
            try:
                store.query(whole, any_params(whole))
            except LifecycleError as error:
                wrong.append(f"{error}: {whole}")
    wrong += [f"never sent: {sql}" for sql, _ in statements() if not is_among(sql, sent)]
    assert not wrong, "\n".join(wrong)


def test_a_server_below_the_floor_is_refused(old, monkeypatch):
    assert min(OLD_ENGINES) == connection.OLDEST_SERVER
    monkeypatch.setattr(connection, "OLDEST_SERVER", "26.4")
    with pytest.raises(LifecycleError, match=r"/db is version 2[56]\.[\d.]+, and lifecycle needs 26\.4 or later"):
        connect(load_settings(clickhouse=old))
