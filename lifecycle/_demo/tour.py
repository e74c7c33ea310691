"""The demo from start to end."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import click

from lifecycle._base.text import clock, printable

from .fleet import fill
from .incidents import INCIDENTS
from .shell import WIDTH, Shell


def tour(main: click.Command, home: Path, end: datetime, seed: int) -> Iterator[str]:
    """Paragraphs to print, each as soon as it is known. `main` is the command `lifecycle`."""
    yield f"Simulating a device lab, two CI systems and a cluster, up to {clock(end)} (seed {seed})."
    events = fill(home, end, seed)
    yield textwrap.fill(
        f"{events:,} simulated events are in {printable(str(home))}. Below, each answer has the command that gave it; "
        "tables are excerpts of what that prints.",
        WIDTH,
        break_long_words=False,
        break_on_hyphens=False,
    )
    shell = Shell(main, home)
    for number, (title, answers) in enumerate(INCIDENTS.items(), 1):
        yield _heading(f"{number}. {title}")
        for answer in answers(shell, end):
            yield "\n" + answer.text(shell)
    yield _heading("Explore further")
    yield "\nAll of the above is simulated. Browse it, or list the other questions that you can ask:"
    for arguments in (["serve", "--no-export"], ["report"]):
        yield click.style("\n".join(shell.spell(arguments)), fg="cyan")


def _heading(title: str) -> str:
    return "\n" + click.style(f"== {title} ".ljust(WIDTH, "="), bold=True)
