"""The first release, installed from this repository's history, as a baseline."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.measuring import say

COMMIT = "c6872c1"
_REPOSITORY = Path(__file__).parents[1]


def install(folder):
    """Returns its command line. It gets the libraries that it was released with."""
    say(f"installing commit {COMMIT}")
    source, python = folder / "source", folder / "venv/bin/python"
    for command in (
        ["git", "clone", "--quiet", "--no-checkout", _REPOSITORY, source],
        ["git", "-C", source, "checkout", "--quiet", COMMIT],
        [sys.executable, "-m", "venv", folder / "venv"],
        [python, "-m", "pip", "install", "--quiet", "--constraint", source / "constraints.txt", f"{source}[server]"],
    ):
        subprocess.run(command, check=True, stdout=sys.stderr, env={**os.environ, "PIP_DISABLE_PIP_VERSION_CHECK": "1"})
    # -P keeps the working folder, which holds today's package, off its path.
    return [python, "-P", "-m", "lifecycle"]
