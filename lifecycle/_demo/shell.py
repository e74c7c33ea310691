"""Running `lifecycle` commands on the demo's home, and spelling them so that a shell runs the same."""

from __future__ import annotations

import contextlib
import io
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from lifecycle._base.settings import NAMES

WIDTH = 100


class Shell:
    def __init__(self, main: click.Command, home: Path) -> None:
        self._main, self._home = main, home
        # An empty flag cancels its variable, which would lead the command to the user's own Kafka or ClickHouse.
        self._cancelling = [
            f"--{name.replace('_', '-')}="
            for name in NAMES
            if name != "home" and os.environ.get(f"LIFECYCLE_{name.upper()}")
        ]

    def run(self, arguments: Sequence[str]) -> str:
        """The command's standard output. It runs in this process, which saves opening the store each time."""
        output = io.TextIOWrapper(io.BytesIO(), encoding=sys.stdout.encoding or "utf-8")
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(io.StringIO()):
            self._main.main([*arguments, "--home", str(self._home), *self._cancelling], standalone_mode=False)
        output.seek(0)
        return output.read()

    def spell(self, arguments: Sequence[str]) -> list[str]:
        """The lines of the command, after a prompt."""
        words = [*_program(), *map(shlex.quote, arguments), "--home", spell_path(self._home), *self._cancelling]
        phrases: list[str] = []
        for word in words:
            if phrases and phrases[-1].startswith("--") and not word.startswith("--"):
                phrases[-1] += f" {word}"
            else:
                phrases.append(word)
        lines = [f"$ {phrases[0]}"]
        for phrase in phrases[1:]:
            if len(f"{lines[-1]} {phrase} \\") <= WIDTH:
                lines[-1] += f" {phrase}"
            else:
                lines[-1] += " \\"
                lines.append(f"    {phrase}")
        return lines


def spell_path(path: Path) -> str:
    with contextlib.suppress(ValueError, RuntimeError):
        if Path.home() != Path("/"):
            return f"~/{shlex.quote(str(path.relative_to(Path.home())))}"
    return shlex.quote(str(path))


def _program() -> list[str]:
    """The shortest way to this installation from any folder."""
    script = Path(sys.executable).with_name("lifecycle")
    if Path(sys.argv[0]).name == "lifecycle":
        script = Path(sys.argv[0]).absolute()
    if not script.is_file():
        return [spell_path(Path(sys.executable)), "-m", "lifecycle"]
    on_path = shutil.which("lifecycle")
    return ["lifecycle" if on_path and script.samefile(on_path) else spell_path(script)]
