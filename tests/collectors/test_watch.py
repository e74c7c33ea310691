import json
import threading

import pytest

from lifecycle._base.errors import LifecycleError, Unavailable
from lifecycle._base.settings import load_settings
from lifecycle._collect import memory as _memory
from lifecycle._collect.watching import Watch
from lifecycle._store import open_store
from lifecycle.collectors import Collector, Refused, SourceDown, Watcher
from tests.servers import ClickHouse


def queued(context, id):
    return context.event(id=id, time="2026-03-02T10:00:00Z", state="queued")


def watch(*polls, once=False, target=""):
    """Runs these functions as the successive polls, stops, and gives what was logged."""
    stop, said, remaining = threading.Event(), [], list(polls)

    def poll(context, state):
        if not remaining:
            stop.set()
            context.pause(60)
        return remaining.pop(0)(context, state) or ()

    watcher = Watcher(poll=poll, summary="", target=lambda _: target)
    collector = Collector(name="lab", summary="", read=lambda *_: (), watch=watcher)
    Watch(collector, collector.context(), load_settings(), interval_s=0.001, stop=stop, say=said.append).run(once=once)
    return said


def sees(*ids):
    def poll(context, state):
        state["polls"] = state.get("polls", 0) + 1
        return [queued(context, id) for id in ids]

    return poll


def down(context, state):
    state["polls"] = 99
    yield queued(context, "partial")
    raise SourceDown("no answer")


def saved_state(home):
    (path,) = (home / "watch" / "lab").glob("lab-*.json")
    return json.loads(path.read_text())["state"]


def stored_ids():
    with open_store(load_settings()) as store:
        return [row["id"] for row in store.query("SELECT id FROM events WHERE kind = 'job' ORDER BY id").rows]


def test_only_changes_are_written_also_after_a_restart(home):
    assert watch(sees("a"), sees("a", "b"), sees("a", "b")) == ["Wrote 2 events and 0 rejects"]
    assert watch(sees("a", "b", "c"), once=True) == ["Wrote 1 event and 0 rejects"]
    assert (stored_ids(), saved_state(home)) == (["a", "b", "c"], {"polls": 4})


def test_a_source_that_is_down_is_logged_once_and_leaves_the_state_alone(home):
    assert watch(sees("a"), down, down, down, sees("a", "b")) == [
        "Polling failed, and is being tried again: no answer",
        "Polling works again",
        "Wrote 3 events and 0 rejects",
    ]
    assert (stored_ids(), saved_state(home)) == (["a", "b", "partial"], {"polls": 2})


def test_once_fails_where_the_source_is_down_and_a_refusal_ends_the_loop():
    def refuses(context, state):
        raise Refused("no such workflow")

    with pytest.raises(SourceDown):
        watch(down, once=True)
    with pytest.raises(Refused):
        watch(refuses, sees("never"))
    assert stored_ids() == ["partial"]


@pytest.mark.servers
def test_polling_goes_on_while_the_store_is_down_and_the_state_waits_for_it(home, tmp_path, monkeypatch):
    with ClickHouse(tmp_path / "server") as server:
        monkeypatch.setenv("LIFECYCLE_CLICKHOUSE", server.url("watched"))

        def restart(context, state):
            assert saved_state(home) == {"polls": 1}
            server.start()

        said = watch(sees("a"), lambda *_: server.kill(), sees("brief"), sees("b"), restart)
        assert sum(line.startswith("Writing failed") for line in said) == 1
        assert not any(line.startswith("Polling failed") for line in said)
        assert (stored_ids(), saved_state(home)) == (["a", "b", "brief"], {"polls": 3})
        server.kill()
        with pytest.raises(Unavailable):
            watch(sees("c"), once=True)
        assert saved_state(home) == {"polls": 3}


def test_one_watcher_per_target():
    def second(target):
        return lambda *_: watch(sees(), once=True, target=target) and ()

    watch(second("other"), once=True)
    with pytest.raises(LifecycleError, match="already watching"):
        watch(second(""), once=True)


@pytest.mark.parametrize("system", ["..", ".", "a/../b", "é" * 500])
def test_no_system_name_leaves_the_watch_folder(home, system):
    folder = _memory.system_folder(home, system)
    folder.mkdir(parents=True)
    assert folder.resolve().parent == (home / "watch").resolve()
