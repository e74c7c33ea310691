"""The docs' code runs as it is printed, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lifecycle import Tracer
from lifecycle._base.settings import load_settings
from lifecycle._store import open_store
from tests.conftest import ROOT
from tests.support import at, tables

PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), flags=re.DOTALL | re.MULTILINE)


def run(command, folder):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.slow
def test_the_readmes_code(tmp_path):
    (code,) = blocks("README.md", "python")
    assert run([sys.executable, "-c", code], tmp_path).stderr == ""
    (commands,) = [block for block in blocks("README.md", "sh") if block.startswith("lifecycle report latency")]
    output = run(["sh", "-ec", commands], tmp_path).stdout
    assert re.findall(r"^(\w+) +1 ", output, flags=re.MULTILINE) == ["queued", "provisioning", "running", "total"]
    assert "attempt 1: completed (success)" in output


@pytest.mark.slow
def test_the_instrumenting_and_tables_pages(tmp_path, embedded):
    assert run([sys.executable, "-c", "".join(blocks("docs/instrumenting.md", "python"))], tmp_path).stderr == ""
    commands = "".join(blocks("docs/instrumenting.md", "sh") + blocks("docs/tables.md", "sh"))
    assert "provisioned" in run(["sh", "-ec", commands], tmp_path).stdout
    rows = embedded.query("SELECT kind, state, flags FROM attempts ORDER BY kind, name, id, attempt").rows
    assert [row["state"] for row in rows] == ["completed"] * 2 + ["killed"] + ["completed"] * 2 + ["stopped"] * 2
    assert not any(row["flags"] for row in rows)


@pytest.mark.slow
def test_the_operations_page(tmp_path):
    tracer = Tracer("ci")
    tracer.job("old").queued(at=at(0)).completed(at=at(9))
    tracer.job("across").queued(at=at(0)).completed()
    run(["sh", "-ec", "".join(blocks("docs/operations.md", "sh"))], tmp_path)
    found = {}
    for name in ("home", "restored"):
        with open_store(load_settings(home=tmp_path / name)) as store:
            found[name] = tables(store)
    assert [row["id"] for row in found["restored"]["attempts"]] == ["across", "old"]
    assert found["home"]["attempts"] == found["restored"]["attempts"][:1]
    run(["lifecycle", "import", "events", "archive.jsonl.gz"], tmp_path)
    with open_store(load_settings()) as store:
        assert tables(store)["attempts"] == found["restored"]["attempts"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], path
