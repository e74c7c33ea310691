"""Asking the store, for the API and the pages alike."""

from __future__ import annotations

from datetime import datetime

from lifecycle._ask.coverage import Moment
from lifecycle._base.sql import named_queries

SQL = named_queries("lifecycle.queries", "internal/pages.sql")


def at_of(moment: Moment) -> datetime | None:
    """None for the present."""
    return moment.now if moment.cutoff == moment.now else None
