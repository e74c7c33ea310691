"""Keeps the output in docs/incidents true. `python -m tests.incident_pages` writes it anew; test_demo.py compares."""

import re
import shlex
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import time_machine
from click.testing import CliRunner

from lifecycle._base.settings import NAMES
from lifecycle._cli import main
from lifecycle._demo import fill

PAGES = sorted((Path(__file__).parent.parent / "docs" / "incidents").glob("[1-9]-*.md"))
END = datetime(2026, 3, 3, tzinfo=UTC)

_BLOCK = re.compile(r"^```console\n\$ lifecycle (.*?)(?: \| head -n (\d+))?\n(?s:.*?)^```$", re.MULTILINE)


def refreshed(page, home):
    """The page's text, with what each command prints at END, on a home that holds the day up to END."""
    env = {f"LIFECYCLE_{name.upper()}": None for name in NAMES} | {"LIFECYCLE_HOME": str(home), "COLUMNS": "100"}

    def run(block):
        done = CliRunner().invoke(main, shlex.split(block[1]), env=env, catch_exceptions=False)
        assert done.exit_code != 2, f"{page.name}: lifecycle {block[1]}\n{done.output}"
        assert "Error:" not in done.stderr, f"{page.name}: lifecycle {block[1]}\n{done.output}"
        lines = done.stdout.splitlines()[: int(block[2]) if block[2] else None] + done.stderr.splitlines()
        return "\n".join([*block[0].splitlines()[:2], *lines, "```"])

    text = page.read_text(encoding="utf-8")
    with time_machine.travel(END, tick=False):
        text, blocks = _BLOCK.subn(run, text)
    assert blocks == text.count("$ lifecycle") > 0, f"{page.name}: each command needs a console block of its own"
    return text


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder), END)
        for page in PAGES:
            page.write_text(refreshed(page, folder), encoding="utf-8")
