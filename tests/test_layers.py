"""What import-linter cannot see: whether an import runs when its module is loaded, and which names are private."""

import ast
import configparser
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from lifecycle import Tracer
from tests.conftest import ROOT
from tests.support import event

CONTRACTS = configparser.ConfigParser()
CONTRACTS.read(ROOT / ".importlinter")
PLAIN = CONTRACTS["importlinter:contract:plain"]
SERVER_LIBRARIES = set(PLAIN["forbidden_modules"].split())


def test_the_modules_of_a_plain_install_load_without_the_server_extra():
    program = f"import sys; sys.modules.update(dict.fromkeys({SERVER_LIBRARIES}))\n"
    program += "\n".join(f"import {module}" for module in ["lifecycle._cli", *PLAIN["source_modules"].split()])
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_contract_names_every_library_of_the_server_extra():
    def plain_name(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["server"]
    installed = packages_distributions()
    named = {plain_name(name) for module in SERVER_LIBRARIES for name in installed.get(module, ())}
    assert set(map(plain_name, extra)) - named == set()


def test_built_in_collectors_import_no_private_name():
    private = [
        f"{file.relative_to(ROOT)}: {name.name}"
        for file in (ROOT / "collectors").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("lifecycle")
        for name in node.names
        if name.name.startswith("_")
    ]
    assert private == []


@pytest.mark.slow
def test_a_report_with_nothing_to_fold_starts_without_what_folding_needs(embedded):
    def loaded_by_a_report():
        code = "import sys, lifecycle._cli as cli; cli.main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
        words = ["report", "latency", "--by", "pool", "--format", "csv"]
        *rows, modules = subprocess.check_output([sys.executable, "-c", code, *words], text=True).splitlines()
        assert any(row.startswith("linux,queued") for row in rows)
        return {"pydantic", "pydantic_core", "lifecycle.fold", "rich"}.intersection(modules.split())

    Tracer("ci").job("j", pool="linux").queued()
    assert "lifecycle.fold" in loaded_by_a_report()
    assert loaded_by_a_report() == set()


@pytest.mark.parametrize("left", [{"fold": ""}, {"rebuild:": '{"by": ["elsewhere", 1, ""], "at": 0}'}])
def test_a_report_still_finishes_unfinished_work(embedded, quick_cli, left):
    embedded.ingest([event(0, "j", "queued")])
    embedded.raw("TRUNCATE TABLE _attempts_by_day")
    for key, value in left.items():
        embedded.remember(key, value)
    assert quick_cli("sql", "SELECT id FROM attempts", "--format", "csv").stdout == "id\nj\n"


def test_the_package_has_its_names_before_they_are_loaded():
    code = "import lifecycle as l; assert set(l.__all__) <= set(dir(l)); l.events.Event, l.fold.fold, l.ids.span_id"
    subprocess.run([sys.executable, "-c", f"{code}; assert not hasattr(l, 'Tracker')"], check=True)
