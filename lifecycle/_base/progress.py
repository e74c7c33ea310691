"""Showing how far long work has come that nobody asked for, such as an upgrade of the store on opening it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

Advance = Callable[[int], None]


def _unseen(*_: object) -> contextlib.AbstractContextManager[Advance]:
    return contextlib.nullcontext(lambda _: None)


show: Callable[[str, str, int], contextlib.AbstractContextManager[Advance]] = _unseen
"""Takes what is being done, its unit and its total. The command line puts its own function here."""
