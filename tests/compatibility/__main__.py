"""`python -m tests.compatibility` adds new public names to public.txt. `... NAME` also keeps a store there."""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from lifecycle import Tracer
from lifecycle._base.settings import Settings
from lifecycle._emit.outlet import finish_all
from lifecycle._present.output import to_json
from lifecycle._store import open_store
from tests.compatibility.sample import emit_sample
from tests.compatibility.surface import PROMISED, surface
from tests.support import tables


def write_format(target, home):
    """One home with a filled store, a log that waits for it, and a log that waits for Kafka, whose lines are also what
    a record holds. Each has the sample under a system of its own."""
    target.mkdir()
    for system, kafka in (("in-store", ""), ("in-log", ""), ("in-kafka", "unused:1")):
        # Compiled under a name of its own, since a reject records the file that emitted it.
        sample = {}
        exec(compile(Path(emit_sample.__code__.co_filename).read_text(), "sample.py", "exec"), sample)
        sample["emit_sample"](Tracer(system, home=home, kafka=kafka, ship=False))
        if system == "in-store":
            finish_all()
            with open_store(Settings(home)) as store:
                (target / "tables.json").write_text(json.dumps(json.loads(to_json(tables(store)))) + "\n")
    for number, file in enumerate(home.glob("log/**/*.open")):
        file.rename(file.with_name(f"20261225T000000-host-1-{number}.open"))
    with tarfile.open(target / "home.tar.xz", "w:xz") as archive:
        archive.add(home, "home", filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))


with tempfile.TemporaryDirectory() as folder:
    known = set(PROMISED.read_text().splitlines()) if PROMISED.exists() else set()
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(known | surface(Path(folder)))))
    if sys.argv[1:]:
        write_format(PROMISED.with_name(sys.argv[1]), Path(folder, "stored"))
