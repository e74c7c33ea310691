"""Asking a command, and showing the part of its answer that fits a screen."""

from __future__ import annotations

import json
import re
import shlex
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import click

from lifecycle._ask.reports import REPORTS
from lifecycle._ask.reports.model import seconds
from lifecycle._base.table import Table
from lifecycle._present.output import render

from .shell import WIDTH, Shell

Row = dict[str, Any]

_UNITS = {"what-if": seconds("mean", "p90", "p90_low", "p90_high")}
_INDENT = "  "
_TIME = re.compile(r"[0-9-]{10}T[0-9:.]+Z")


@dataclass
class Answer:
    sentence: str
    arguments: list[str]
    excerpt: Table | None = None

    def text(self, shell: Shell) -> str:
        lines = textwrap.wrap(self.sentence, WIDTH, break_on_hyphens=False)
        lines += [click.style(line, fg="cyan") for line in shell.spell(self.arguments)]
        if self.excerpt:
            lines += [_INDENT + line for line in render(self.excerpt, "table").splitlines()]
        return "\n".join(lines)


class Asked:
    """A command that has run. `result` is what it prints with --format json."""

    def __init__(self, shell: Shell, command: str) -> None:
        self._arguments = shlex.split(command)
        self.result: Any = json.loads(shell.run([*self._arguments, "--format", "json"]))

    def row(self, **values: Any) -> Row:
        found: Row = next(row for row in self.result if values.items() <= row.items())
        return found

    def says(self, sentence: str, columns: str = "", rows: Sequence[Row] | None = None) -> Answer:
        """The answer in words, and these columns of its rows, by default of all."""
        if not columns:
            return Answer(sentence, self._arguments)
        command, subject = self._arguments[:2]
        units = dict(REPORTS[subject].units) if command == "report" else _UNITS.get(command, {})
        rows = self.result if rows is None else rows
        shown = [{name: _cell(row[name]) for name in columns.split()} for row in rows]
        return Answer(sentence, self._arguments, Table(columns.split(), shown, units))


def _cell(value: Any) -> Any:
    """JSON has times as text, and a table shows them to the second."""
    return datetime.fromisoformat(value) if isinstance(value, str) and _TIME.fullmatch(value) else value
