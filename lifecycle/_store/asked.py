"""Asking once what several threads want to know."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable


class Asked:
    def __init__(self) -> None:
        self._turns: dict[Hashable, threading.Lock] = {}
        self._outputs: dict[Hashable, bytes] = {}

    def once(self, question: Hashable, ask: Callable[[], bytes]) -> bytes:
        """Blocks while another thread asks the same. A failure is not kept."""
        with self._turns.setdefault(question, threading.Lock()):
            if question not in self._outputs:
                self._outputs[question] = ask()
            return self._outputs[question]
