"""The `what-if` that tests a cure for a cause of waiting."""

from __future__ import annotations

import math
from collections.abc import Mapping
from datetime import datetime, timedelta

from lifecycle._ask.coverage import Moment, bind
from lifecycle._base.message import Message, Question, Value
from lifecycle._store import Database

from .spans import SQL

# A smaller cause is not worth a change.
_LEAST_SHARE = 0.25
_LARGER_BY_PERCENT = (10, 25, 50)


def cures(
    store: Database,
    moment: Moment,
    system: str,
    pool: str,
    causes: Mapping[str, float],
    since: datetime,
    until: datetime,
) -> list[Message]:
    """For each large cause that a change would cure, a sentence that ends in its Question; the largest first.

    `causes` are seconds or shares of the waiting from `since` to `until`.
    """
    curable = {
        "size": causes.get("busy", 0) + causes.get("too_few", 0),
        "boot": causes.get("booting", 0),
        "warm": causes.get("unrequested", 0),
    }
    large = [cure for cure, part in curable.items() if part and part >= _LEAST_SHARE * sum(causes.values())]
    if not large or not pool:
        return []
    # A replay needs more jobs than one wait has.
    since = since if until - since >= timedelta(days=1) else until - timedelta(days=7)
    period: dict[str, Value] = {"system": system, "pool": pool, "since": since, "until": until}
    [now] = store.query(*bind(store, moment, SQL["size_and_boot"], period)).rows
    size, boot_s = int(now["size"] or 0), now["boot_s"] or 0
    sizes = dict.fromkeys(math.ceil(size * (100 + percent) / 100) for percent in _LARGER_BY_PERCENT if size)
    warm = dict.fromkeys(max(math.ceil(now["most_workers"] * share), 1) for share in (0.5, 1))
    changes: dict[str, tuple[str, dict[str, Value]]] = {
        # With no size, what-if chooses some itself.
        "size": ("a larger pool", {"max_slots": ",".join(map(str, sizes))}),
        "boot": ("workers that boot in half the time", {"boot_time": timedelta(seconds=max(round(boot_s / 2), 1))}),
        "warm": ("keeping workers warm", {"warm": ",".join(map(str, warm))}),
    }
    large = [
        "warm" if cure == "boot" and not boot_s else cure for cure in sorted(large, key=lambda cure: -curable[cure])
    ]
    at = {"at": moment.now} if moment.is_past else {}
    return [
        Message(f"To test {what}: ", Question("what-if", params={**period, **at, **change}))
        for what, change in map(changes.__getitem__, dict.fromkeys(large))
    ]
