"""The copy of the attempts that upgrades a released store."""

import contextlib
import itertools

import pytest

from lifecycle._base import progress
from lifecycle._base.errors import Unavailable
from lifecycle._base.settings import load_settings
from lifecycle._store import copying, open_store
from tests.compatibility.test_promises import assert_whole, released  # noqa: F401
from tests.support import event

# Later homes need no copy.
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("released", ["format-1", "format-1-tables-2"], indirect=True)]


def test_a_copy_that_is_cut_off_after_each_page_goes_on_and_shows_what_is_left(released, monkeypatch):  # noqa: F811
    totals, amounts = [], []

    @contextlib.contextmanager
    def show(doing, unit, total):
        def cut_off(amount):
            totals.append(total)
            amounts.append(amount)
            raise KeyboardInterrupt

        yield cut_off if doing == "Upgrading the store" else lambda _: None

    monkeypatch.setattr(progress, "show", show)
    monkeypatch.setattr(copying, "_PAGE_ROWS", 3)
    for _ in range(len(released["attempts"]) + 1):
        with contextlib.suppress(KeyboardInterrupt), open_store(load_settings()) as store:
            break
    assert len(amounts) > 2
    assert totals == list(itertools.accumulate(amounts[::-1]))[::-1]
    assert totals[0] == len(released["attempts"])
    with open_store(load_settings()) as store:
        assert_whole(store, "in-store", released)


def test_too_little_room_is_named_before_the_copy_begins(released, monkeypatch):  # noqa: F811
    with monkeypatch.context() as patch:
        patch.setattr(copying, "has_room", lambda *_: False)
        with pytest.raises(Unavailable, match="too full to upgrade it: that needs 1 MiB free"):
            open_store(load_settings()).__enter__()
    with open_store(load_settings()) as store:
        assert_whole(store, "in-store", released)


def test_a_copied_attempt_counts_once_after_a_late_event_moves_its_start_to_another_day(released):  # noqa: F811
    job = next(row for row in released["attempts"] if row["kind"] == "job" and row["attempt"] == 1)
    with open_store(load_settings()) as store:
        store.ingest([event(-400 * 86400, job["id"], "blocked", system="in-store")])
        sql = (
            "SELECT count(), min(seconds) FROM attempts WHERE system = 'in-store' AND id = {id:String} AND attempt = 1"
        )
        count, seconds = store.query(f"{sql} AND kind = 'job'", {"id": job["id"]}).rows[0].values()
    assert count == 1
    assert seconds > 86400
