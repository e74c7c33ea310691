"""Progress of long work, on standard error."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from lifecycle._base.text import printable

from .options import say

_LINE_EVERY_S = 10.0


@contextlib.contextmanager
def progress(doing: str, unit: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each amount done. A terminal shows a bar; a log gets a line now and then."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        counted = "{task.completed:,.0f}" + (f" of {total:,}" if total else "")
        columns = (TextColumn("{task.description}", markup=False), BarColumn(), TextColumn(f"{counted} {unit}"))
        console = Console(stderr=True)
        with Progress(*columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(printable(doing), total=total)
            yield lambda amount: bar.advance(task, amount)
        return

    done, said_at = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, said_at
        done += amount
        if time.monotonic() - said_at >= _LINE_EVERY_S:
            said_at = time.monotonic()
            say(f"{doing}: {done:,}{f' of {total:,}' if total else ''} {unit}")

    yield advance
