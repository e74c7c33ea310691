"""A summary, as `lifecycle.query` gives it."""

from __future__ import annotations

import dataclasses
from html import escape
from typing import Any

from .answer import Answer, Noted


@dataclasses.dataclass(repr=False, kw_only=True)
class Summary(Noted):
    """A period beside the one before. Its notes are about the whole, and each section has its own."""

    summary: str
    """A sentence for each system."""
    sections: dict[str, Answer]
    """By name, such as `usage`. Empty if no job is on record in either period."""
    data: dict[str, Any]
    """What the command prints with `--format json`, as Python values."""
    _html: str
    _markdown: str

    def to_html(self) -> str:
        """One page that needs nothing else. Save it as UTF-8."""
        return self._html

    def to_markdown(self) -> str:
        return self._markdown

    def __repr__(self) -> str:
        return self._markdown

    def _repr_html_(self) -> str:
        # In a frame, or the page's styles would be the notebook's too.
        return f'<iframe sandbox title="Summary" width="100%" height="600" srcdoc="{escape(self._html)}"></iframe>'
