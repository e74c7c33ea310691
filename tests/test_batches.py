"""Which histories a writer reads back, and that the tables are whole although it skips the others."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from lifecycle._base.errors import Unavailable
from lifecycle._store import QueryError, Store, batches, histories, maintenance
from lifecycle._store.batches import Batches, without_history
from tests.histories import random_histories
from tests.support import event, tables


def jobs(state, time_s, numbers):
    return [event(time_s, f"job-{number * 7919 % 10007}", state) for number in numbers]


def another_writer(store):
    return Store(store._connection)


def seconds(store):
    return store.value("SELECT groupUniqArray(ifNull(seconds, -1)) FROM attempts")


def test_a_first_import_reads_back_next_to_nothing(store, monkeypatch):
    store.ingest(jobs("queued", 0, range(2000)))
    store.ingest(jobs("queued", 0, range(2000, 4000)))
    # The ids that are asked for count as rows too.
    few_rows = "SETTINGS max_rows_to_read = 2100,"
    for name in ("history", "ids_of_other_batches"):
        monkeypatch.setitem(histories.SQL, name, histories.SQL[name].replace("SETTINGS", few_rows))
    store.ingest(jobs("queued", 0, range(4000, 4500)))
    with pytest.raises(QueryError, match="TOO_MANY_ROWS"):
        another_writer(store).ingest(jobs("queued", 0, range(4500, 5000)))


@pytest.mark.parametrize("first", ["the same writer", "another writer", "small batches", "before the filter filled"])
def test_earlier_events_are_found_whoever_wrote_them(store, monkeypatch, first):
    monkeypatch.setattr(batches, "_MOST_ENTITIES", 10 if first == "before the filter filled" else 1000)
    size = 10 if first == "small batches" else 20
    for start in range(0, 20, size):
        (another_writer(store) if first == "another writer" else store).ingest(
            jobs("queued", 0, range(start, start + size))
        )
    store.ingest(jobs("completed", 5, range(20)))
    assert seconds(store) == [5]


def test_a_batch_sees_a_later_one_of_its_own_writer_that_overtook_it(store, monkeypatch):
    begin = Batches.begin

    def overtaken(self, entities):
        batch = begin(self, entities)
        monkeypatch.setattr(Batches, "begin", begin)
        store.ingest(jobs("completed", 5, range(20)))
        return batch

    monkeypatch.setattr(Batches, "begin", overtaken)
    store.ingest(jobs("queued", 0, range(20)))
    assert seconds(store) == [5]


def test_a_read_that_misses_a_large_insert_fails_the_batch(store, monkeypatch):
    monkeypatch.setitem(histories.SQL, "history", histories.SQL["history"].replace("$entities", "$entities AND 0"))
    with pytest.raises(Unavailable, match="is a replica behind"):
        store.ingest(jobs("queued", 0, range(20)))


def test_a_search_that_misses_the_insert_spares_no_history(store, monkeypatch):
    """As on a replica that is behind for one query."""
    another_writer(store).ingest(jobs("queued", 0, range(20)))
    search = histories.SQL["ids_of_other_batches"]
    monkeypatch.setitem(histories.SQL, "ids_of_other_batches", search.replace("WHERE", "WHERE 0 AND"))
    store.ingest(jobs("completed", 5, range(20)))
    assert seconds(store) == [5]


@pytest.mark.slow
def test_several_writers_that_skip_histories_end_with_the_full_fold(store, monkeypatch):
    rng, skipped = random.Random(3), []
    events = sorted(random_histories(rng, 200), key=lambda each: each.id)
    # Most histories lie in one batch, and some have an event in another.
    parts = [[] for _ in range(12)]
    for place, each in enumerate(events):
        parts[rng.randrange(12) if rng.random() < 0.05 else place * 12 // len(events)].append(each)
    monkeypatch.setattr(batches, "_FEW", 2)
    monkeypatch.setattr(
        "lifecycle._store.store.without_history", lambda *args: skipped.extend(it := without_history(*args)) or it
    )
    writers = [store, another_writer(store), another_writer(store)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda batch: rng.choice(writers).ingest(batch), parts))
    found = tables(store)
    maintenance.rebuild(store)
    assert tables(store) == found
    assert len(skipped) > 20
