"""What a summary holds."""

from __future__ import annotations

from dataclasses import dataclass

from lifecycle._base.filters import Filters
from lifecycle._base.table import Table

from .periods import Span


@dataclass
class Section:
    title: str
    meaning: str
    """How to read the figures."""
    table: Table
    """A figure that is compared has two more columns: NAME_before, and NAME_change."""


@dataclass
class Summary:
    filters: Filters
    period: Span
    before: Span
    sections: dict[str, Section]
    notes: list[str]
    """About the whole. Each section's table has its own."""
