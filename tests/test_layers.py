"""What import-linter cannot see: whether an import runs when its module is loaded, and which names are private."""

import ast
import configparser
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.conftest import ROOT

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
