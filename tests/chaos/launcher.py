"""`lifecycle`, with its functions wrapped from outside so that it can be killed at a chosen point.

    python -m tests.chaos.launcher CONTROL DEFECT ARGUMENT...

The process kills itself at the point that the file CONTROL.kill names, or fills its disk there. It adds a byte to
CONTROL.beats for each batch that it has finished, and to CONTROL.writes for each change to the store that it begins.
DEFECT is "none", or a mistake to build in, which the harness must then catch.
"""

import contextlib
import itertools
import json
import os
import signal
import sys
import threading
from functools import partial
from pathlib import Path

from lifecycle._cli import main
from lifecycle._log import LogReader

from .disk import fill

DEFECTS = ("commit-before-write", "ack-before-delivery", "no-journal")
_IMPORT_BATCH_ITEMS = 200
_POINTS_OF_INSERT = {
    "_events": ("validated", "inserted"),
    "_attempts_by_day": ("folded", "written"),
    "_exported": ("exported", None),
}


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Control:
    def __init__(self, stem):
        self._order, self._beats = Path(f"{stem}.kill"), Path(f"{stem}.beats")
        self._writes, self._numbers = Path(f"{stem}.writes"), itertools.count(1)

    def reach(self, point):
        with contextlib.suppress(FileNotFoundError):
            wanted, delay_s, *disk = json.loads(self._order.read_text())
            if wanted == point:
                self._order.unlink()
                strike = partial(fill, *disk) if disk else die
                if delay_s:
                    threading.Timer(delay_s, strike).start()
                else:
                    strike()

    def write(self):
        with self._writes.open("ab") as writes:
            writes.write(b".")
        self.reach(f"write {next(self._numbers)}")

    def beat(self):
        with self._beats.open("ab") as beats:
            beats.write(b".")
        self.reach("committed")


def wrap(owner, name):
    """Replace a method by the decorated function, whose first argument is the original."""
    original = getattr(owner, name)
    return lambda wrapper: setattr(owner, name, lambda *args, **options: wrapper(original, *args, **options))


def wrap_log(control, defect):
    @wrap(LogReader, "drain")
    def _(drain, reader, deliver, **options):
        def watched(chunks):
            if defect == "ack-before-delivery":
                for chunk in chunks:
                    reader._acknowledge(chunk)
            control.reach("polled")
            deliver(chunks)
            control.reach("delivered")

        if lines := drain(reader, watched, **options):
            control.beat()
        return lines


def wrap_kafka(control, defect):
    from lifecycle._pipeline.kafka_source import KafkaSource

    commit = KafkaSource.commit

    @wrap(KafkaSource, "poll")
    def _(poll, source, *args, **options):
        if (batch := poll(source, *args, **options)) is not None:
            if defect == "commit-before-write":
                commit(source)
            control.reach("polled")
        return batch

    @wrap(KafkaSource, "commit")
    def _(commit, source, *args, **options):
        commit(source, *args, **options)
        control.beat()


def wrap_store(control, defect):
    from lifecycle._store.database import Database

    if defect == "no-journal":
        from lifecycle._store.journal import Entry

        Entry.write = lambda entry, **details: entry.details.update(details)

    @wrap(Database, "raw")
    def _(raw, database, sql, params=None, format_=None):
        if format_ is None:
            control.write()
        return raw(database, sql, params, format_)

    @wrap(Database, "insert_lines")
    def _(insert, database, table, columns, lines, *args, **options):
        before, after = _POINTS_OF_INSERT.get(table, (None, None)) if lines else (None, None)
        control.reach(before)
        if lines:
            control.write()
        insert(database, table, columns, lines, *args, **options)
        control.reach(after)


def die_with_the_harness():
    os.read(0, 1)
    die()


if __name__ == "__main__":
    stem, defect, *arguments = sys.argv[1:]
    threading.Thread(target=die_with_the_harness, daemon=True).start()
    control = Control(stem)
    wrap_log(control, defect)
    if arguments[0] != "ship":
        wrap_store(control, defect)
    if arguments[0] == "import":
        from lifecycle._collect import importing

        importing.BATCH_ITEMS = _IMPORT_BATCH_ITEMS
    if arguments[0] == "consume" and os.environ.get("LIFECYCLE_KAFKA"):
        wrap_kafka(control, defect)
    main(arguments, prog_name="lifecycle")
