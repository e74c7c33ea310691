import re
import shlex
import sys
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from lifecycle._cli.install import install_command
from tests.conftest import ROOT


def test_with_the_extra_installed_there_is_no_advice():
    assert install_command() is None


@pytest.mark.parametrize("has_pip", [True, False])
def test_the_line_installs_the_libraries_of_the_extra_and_nothing_else(monkeypatch, has_pip):
    monkeypatch.setattr(metadata, "distributions", lambda name: [])
    monkeypatch.setattr("importlib.util.find_spec", lambda name: has_pip)
    words = shlex.split(install_command())
    tool = [sys.executable, "-m", "pip", "install"] if has_pip else ["uv", "pip", "install", "--python", sys.executable]
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["server"]
    assert words[: len(tool)] == tool
    assert set(map(Requirement, words[len(tool) :])) == set(map(Requirement, extra))


def test_no_advice_sends_anyone_to_a_registry_for_this_project():
    advice = re.compile(
        r"(install|upgrade|beside|dependencies) [-\w =\[]*['\"`]?lifecycle-tracer(?!\S* @)", re.IGNORECASE
    )
    folders = [ROOT / name for name in ("lifecycle", "collectors", "docs", "examples")]
    files = [ROOT / "README.md", *(file for folder in folders for file in folder.rglob("*.*"))]
    texts = {file: file.read_text() for file in files if file.suffix in (".py", ".md", ".html", ".toml")}
    assert advice.search("pip install -U 'lifecycle-tracer[server]'")
    assert [file.name for file, text in texts.items() if advice.search(text)] == []
