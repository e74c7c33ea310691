import json
import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest

from lifecycle import Tracer
from lifecycle._log import LogReader, LogWriter, log_folder
from lifecycle._log.files import dropped_events, reset_drops, used_bytes
from lifecycle._wire.rejects import Reject
from tests.support import event

LINE = event(0, "j", "queued").canonical() + b"\n"


@pytest.fixture
def folder(home):
    return log_folder(home, None)


def new_writer(home, max_bytes=2**30):
    return LogWriter(home, None, max_bytes, lambda *_: None)


def drained(folder, **options):
    """What a new process would be given."""
    items = []
    LogReader(folder).drain(lambda chunks: items.extend(i for chunk in chunks for i in chunk.items()), **options)
    return items


def endings(folder):
    return sorted(path.suffix for path in folder.iterdir() if path.name != "reader.lock")


def python(code):
    code = "import os, signal\nfrom lifecycle import Tracer\ntracer = Tracer('ci')\n" + textwrap.dedent(code)
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)


def test_an_open_file_is_followed_and_only_a_sealed_one_removed(home, folder):
    writer = new_writer(home)
    for _ in range(2):
        writer.append(LINE)
        assert len(drained(folder)) == 1
    assert (drained(folder), endings(folder)) == ([], [".ack", ".open"])
    writer.seal()
    assert (drained(folder), endings(folder)) == ([], [])


def test_a_failed_delivery_leaves_the_rest_in_the_log(home, folder):
    writer = new_writer(home)
    for number in range(10):
        writer.append(event(0, number, "queued").canonical() + b"\n")
    writer.seal()
    taken = []

    def deliver(chunks):
        if len(taken) >= 3:
            raise ConnectionError
        taken.extend(item for chunk in chunks for item in chunk.items())

    with pytest.raises(ConnectionError):
        LogReader(folder).drain(deliver, batch_bytes=10)
    assert [item.id for item in taken + drained(folder, batch_bytes=300)] == list("0123456789")


def test_a_torn_line_is_a_reject_only_once_its_file_is_sealed(folder):
    folder.mkdir(parents=True)
    file = folder / "dead.open"
    file.write_bytes(LINE + LINE[:30])
    os.utime(file, (0, time.time() - 3500))
    assert len(drained(folder)) == 1
    assert drained(folder) == []
    os.utime(file, (0, time.time() - 3700))
    cause = "a torn line: its writer died or its disk failed"
    assert drained(folder) == [Reject(LINE[:30], f"log file dead, byte {len(LINE)}", cause)]
    assert endings(folder) == []


def test_a_reader_whose_clock_is_ahead_leaves_a_live_file_alone(home, folder, monkeypatch):
    new_writer(home).append(LINE)
    later = time.time() + 3 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert (len(drained(folder)), endings(folder)) == (1, [".ack", ".open"])


def test_a_file_that_may_not_be_read_holds_up_no_other(folder, monkeypatch, caplog):
    def open_unless_private(path, mode):
        if path.name == "a.sealed":
            raise PermissionError(13, "Permission denied", str(path))
        return open(path, mode)

    folder.mkdir(parents=True)
    for name in "ab":
        (folder / f"{name}.sealed").write_bytes(LINE)
    # File modes would not stop a test that runs as root.
    monkeypatch.setattr("lifecycle._log.reader.open", open_unless_private, raising=False)
    assert len(drained(folder)) == 1
    assert caplog.messages == [f"cannot read {folder}/a.sealed: Permission denied; its events stay in the log"]
    assert LogReader(folder).backlog() == {"a": len(LINE)}


def test_rubbish_in_a_file_does_not_hide_what_follows(folder):
    folder.mkdir(parents=True)
    (folder / "a.sealed").write_bytes(b"\0" * 3_000_000 + b"\n" + LINE + b"oops\n" + LINE[:-1])
    (folder / "b.sealed").touch()
    items = drained(folder, batch_bytes=1000)
    assert [item.id for item in items if not isinstance(item, Reject)] == ["j", "j"]
    assert sum(len(item.data) for item in items if isinstance(item, Reject)) == 3_000_004
    assert endings(folder) == []


def test_a_writer_never_appends_to_an_old_file(home, folder, monkeypatch):
    writer, now = new_writer(home), time.time()
    writer.append(LINE)
    monkeypatch.setattr(time, "time", lambda: now + 601)
    writer.append(LINE)
    assert endings(folder) == [".open", ".sealed"]
    monkeypatch.setattr(time, "time", lambda: now + 3 * 3600)
    os.utime(next(folder.glob("*.open")), (0, now - 2 * 3600))
    assert (len(drained(folder)), endings(folder)) == (2, [])
    writer.append(LINE)
    assert len(drained(folder)) == 1


def test_a_file_goes_only_to_its_writers_destination(home, folder):
    Tracer("ci", kafka="127.0.0.1:1", topic="a", ship=False).job("for-kafka").queued()
    Tracer("ci").job("for-store").queued()
    assert [item.id for item in drained(folder)] == ["for-store"]
    assert drained(log_folder(home, "b")) == []
    assert [item.id for item in drained(log_folder(home, "a"))] == ["for-kafka"]


def test_at_the_cap_events_are_dropped_and_counted_until_there_is_room(home, folder, quick_cli, monkeypatch):
    writer, now = new_writer(home, max_bytes=20_000), time.time()
    kept = sum(writer.append(LINE) for _ in range(500))
    assert (kept, writer.dropped) == (20_000 // len(LINE), 500 - kept)
    assert used_bytes(home) <= 20_000
    assert json.loads(quick_cli("status", "--format", "json").stdout)["dropped"] == 500 - kept

    reset_drops(home)
    monkeypatch.setattr(time, "time", lambda: now + 60)
    assert sum(writer.append(LINE) for _ in range(kept + 7)) == kept
    assert dropped_events(home) == 7


def test_an_emit_that_returned_survives_kill_9(folder):
    assert python("tracer.job('j').queued(); os.kill(os.getpid(), 9)").returncode == -signal.SIGKILL
    assert [item.id for item in drained(folder)] == ["j"]


def test_threads_forks_and_signal_handlers_lose_and_mix_nothing(folder):
    done = python("""
        import itertools, threading
        ticks = itertools.count()
        signal.signal(signal.SIGALRM, lambda *_: tracer.job(f"signal-{next(ticks)}").queued())
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        def emit(name):
            for n in range(2000):
                tracer.job(f"{name}-{n}").queued()
        threads = [threading.Thread(target=emit, args=(f"thread{n}",)) for n in range(3)]
        [thread.start() for thread in threads]
        for n in range(4):
            if os.fork() == 0:
                emit(f"child{n}")
                os._exit(0)
        emit("main")
        [thread.join() for thread in threads]
        [os.wait() for n in range(4)]
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(next(ticks))
    """)
    assert done.returncode == 0, done.stderr
    assert endings(folder).count(".open") == 4, "each child has a file of its own, and the parent has sealed all of its"
    ids = [item.id for item in drained(folder)]
    assert len(ids) == len(set(ids)) == 8 * 2000 + int(done.stdout)


def test_a_failing_disk_leaves_no_torn_line_and_the_host_carries_on(home, folder):
    done = python("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        for n in range(100):
            tracer.job(n).queued()
        print(tracer.dropped)
    """)
    items = drained(folder)
    assert 0 < int(done.stdout) == dropped_events(home) == 100 - len(items)
    assert not any(isinstance(item, Reject) for item in items)
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize(("files", "pause_s"), [(5, 0), (220, 1.1)])
def test_a_host_that_closes_our_descriptor_keeps_its_own_file_clean(folder, tmp_path, files, pause_s):
    done = python(f"""
        import time
        tracer.job("before").queued()
        os.closerange(3, 1000)
        own = [open({str(tmp_path / "own")!r}, "a") for _ in range({files})]
        time.sleep({pause_s})
        tracer.job("after").queued()
        own[0].write("mine")
        [file.close() for file in own]
    """)
    assert (done.returncode, (tmp_path / "own").read_text()) == (0, "mine")
    assert sorted(item.id for item in drained(folder)) == ["after", "before"]


@pytest.mark.parametrize("ending", ["pass", "raise SystemExit"])
def test_a_signal_in_each_write_neither_nests_without_end_nor_piles_up_files(folder, ending):
    done = python(f"""
        left, write = 3000, os.write
        def handle(*_):
            global left
            left -= 1
            last = not left
            tracer.job(f"signal-{{left}}").queued()
            if last:
                {ending}
        def interrupted(fd, data):
            if left:
                signal.raise_signal(signal.SIGUSR1)
            return write(fd, data)
        signal.signal(signal.SIGUSR1, handle)
        os.write = interrupted
        tracer.job("main").queued()
    """)
    assert (done.returncode, done.stderr) == (0, "")
    assert set(endings(folder)) == {".sealed"}
    assert len(endings(folder)) <= 3
    ids = {item.id for item in drained(folder)}
    assert ids == {f"signal-{n}" for n in range(3000)} | ({"main"} if ending == "pass" else set())


def test_a_signal_while_a_file_is_sealed_does_not_seal_the_next_one(home, folder, monkeypatch):
    writer, close = new_writer(home), os.close
    writer.append(LINE)

    def interrupted(fd):
        monkeypatch.setattr(os, "close", close)
        close(fd)
        writer.append(LINE)

    monkeypatch.setattr(os, "close", interrupted)
    writer.seal()
    assert len(drained(folder)) == 2
    writer.append(LINE)
    assert len(drained(folder)) == 1


def test_a_signal_handler_that_interrupts_a_write_and_exits_keeps_its_event(folder):
    done = python("""
        def last_words(*_):
            tracer.job("j").killed()
            os._exit(3)
        signal.signal(signal.SIGTERM, last_words)
        write = os.write
        def interrupted(fd, data):
            os.write = write
            signal.raise_signal(signal.SIGTERM)
        os.write = interrupted
        tracer.job("j").running()
    """)
    assert (done.returncode, [item.state for item in drained(folder)]) == (3, ["killed"])


def test_a_reader_for_one_kafka_cluster_leaves_the_files_of_another(home):
    many = ",".join(f"broker-{number:02}.kafka.example.org:9093" for number in range(40))
    for id, kafka in {"one": "B:9092, a", "other": "c:9092", "port": "a:9093", "many": many, "unnamed": None}.items():
        LogWriter(home, "t", 10**6, lambda *_: None, kafka).append(event(0, id, "queued").canonical() + b"\n")

    def read(kafka):
        items = []
        LogReader(log_folder(home, "t"), kafka).drain(lambda chunks: items.extend(i for c in chunks for i in c.items()))
        return sorted(item.id for item in items)

    assert read("new:9092,a:9092") == ["one", "unnamed"]
    assert read(many) == ["many"]
    assert read(None) == ["other", "port"]
