"""Up to which instant a consumer group has stored everything."""

from __future__ import annotations

import contextlib
from datetime import datetime
from typing import Any

from lifecycle._base.errors import LifecycleError
from lifecycle._base.settings import Settings
from lifecycle._kafka.clients import translated
from lifecycle._kafka.topic import open_admin, read_extents


class GroupProgress:
    """Notes where the partitions end, and sees at a later call whether the group has committed that far."""

    def __init__(self, settings: Settings, group: str) -> None:
        self._settings, self._group = settings, group
        self._admin: Any = None
        self._reached: datetime | None = None
        self._goal: tuple[datetime, dict[int, int]] | None = None

    def reached(self, now: datetime) -> datetime | None:
        """The latest `now` of any call so far at which all that the topic held then is known to be stored."""
        try:
            with translated(self._settings):
                self._admin = self._admin or open_admin(self._settings)
                extents = read_extents(self._admin, self._settings.topic, self._group)
        except LifecycleError:
            # The consumer meets the same fault, and reports it.
            self.close()
            return self._reached
        present = (now, {extent.partition: extent.end for extent in extents})
        for time, ends in (self._goal or present, present):
            if any(extent._replace(end=ends.get(extent.partition, 0)).lag for extent in extents):
                self._goal = (time, ends)
                break
            self._reached, self._goal = time, None
        return self._reached

    def close(self) -> None:
        admin, self._admin = self._admin, None
        if admin is not None:
            with contextlib.suppress(Exception), translated(self._settings):
                admin.close()
