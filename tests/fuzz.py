"""Feed damaged input to every parser. No input may raise an unexpected error or take long.

    python -m tests.fuzz [--seconds 60] [--cases N] [--seed N] [--only NAME] [FILE_OR_FOLDER...]

The samples are those in tests/fixtures/NAME/ for each collector, and any that are named. Each distinct fault is
printed with its traceback, and its input is kept. The exit status is 1 if there was any.
"""

import argparse
import contextlib
import gzip
import json
import random
import re
import shutil
import signal
import sqlite3
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import astuple

from lifecycle._base.errors import LifecycleError
from lifecycle._base.text import parse_duration_s, parse_time
from lifecycle._collect import registry as _registry
from lifecycle._collect.summary import Summary
from lifecycle._wire.lines import fact_of
from lifecycle._wire.rejects import from_line, to_line
from lifecycle.collectors import Context, Refused, Reject, Source
from lifecycle.events import parse_event
from lifecycle.fold import _Fact, fold

FIXTURES = Path(__file__).parent / "fixtures"
CASE_LIMIT_S = 10
MAX_SAMPLE_BYTES = 200_000
WORDS = [
    *("0", "-1", "1e999", "nan", "inf", "4294967294", "99999999999999999999", "0.5", "²", "٣", "None", "Unknown"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2026-03-29T02:30:00", "2026-10-25T02:30:00"),
    *("2099-12-31T23:59:59Z", "2026-02-30T00:00:00", "01/02/2026 10:00", "999999999-00:00:00"),
    *("1_[1-99999999999]", "1_[9-1]", "\\ud800", "null", "true", "[]", "{}", "", "\x1b[2J"),
    *" \0\r\n\"'|,;=[{%\\_.+:",
    *("9" * 5000, "x" * 70_000, " " * 50_000, "[" * 3000, "1," * 20_000, '"' * 20_001),
]
VALUES = [None, True, 0, -1, 1.5, 2**63 - 1, 1e300, [], {}, [None], [[]], [{}], {"a": None}, "\ud800", *WORDS]
TEXTS = [
    *(
        "1h30m",
        "90s",
        "7d",
        "1.5w",
        "now",
        "2026-03-02",
        "2026-03-02T10:00:00.25+01:00",
        "1772445600",
        "20260302T1000Z",
    ),
    *("Mon Mar 2 10:00:00 CET 2026", "3/14/26 2:05 PM", "14.03.2026 14:05 GMT+2"),
]


class Hang(BaseException):
    pass


def damage_bytes(data, rng):
    start = rng.randint(0, len(data))
    end = min(len(data), start + rng.choice([1, 1, 4, 50]))
    lines = data.splitlines(keepends=True) or [b""]
    tokens = list(re.finditer(rng.choice([rb"[^\s|,;\"=]+", rb"\d+", rb"\w+"]), data))
    word = rng.choice(WORDS).encode()
    match rng.randrange(12):
        case 0:
            return data[:start] + rng.randbytes(end - start) + data[end:]
        case 1:
            return data[:start] + data[end:]
        case 2:
            return data[:start] if rng.random() < 0.5 else data[start:]
        case 3:
            return data[:start] + word + data[start:]
        case 4:
            return b"".join(rng.choices(lines, k=len(lines)))
        case _ if tokens:
            token = rng.choice(tokens)
            return data[: token.start()] + rng.choice([word, word, rng.choice(tokens)[0]]) + data[token.end() :]
    return data + word


def damage_value(value, rng):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy = value.copy()
    if rng.random() < 0.1:
        del copy[key]
    else:
        copy[key] = damage_value(value[key], rng)
    return copy


def damage(data, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        lines = data.split(b"\n")
        index = rng.randrange(len(lines))
        for before, text, after in (([], data, []), (lines[:index], lines[index], lines[index + 1 :])):
            with contextlib.suppress(ValueError, RecursionError):
                if rng.random() < 0.8:
                    data = b"\n".join([*before, json.dumps(damage_value(json.loads(text), rng)).encode(), *after])
                    break
        else:
            data = damage_bytes(data, rng)
    if rng.random() < 0.04:
        data = damage_bytes(rng.choice([gzip.compress(data, mtime=0), data.decode("latin-1").encode("utf-16")]), rng)
    return data


def damage_file(path, rng):
    if not path.read_bytes().startswith(b"SQLite") or rng.random() < 0.2:
        path.write_bytes(damage(path.read_bytes(), rng))
        return
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        for table in rng.choices(tables, k=6):
            column = rng.choice(database.execute(f"PRAGMA table_info({table})").fetchall())[1]
            value = rng.choice([None, 0, -1, 1.5, 2**62, b"\xff", *WORDS])
            with contextlib.suppress(sqlite3.IntegrityError):
                database.execute(
                    f'UPDATE OR IGNORE {table} SET "{column}" = ? WHERE rowid = ?', (value, rng.randint(1, 4))
                )


def try_collector(collector, collectors, path, rng):
    """All that `import` does but the write."""
    for each in collectors.values():
        with contextlib.suppress(Refused):
            if each.recognise and (each.folders or not path.is_dir()):
                each.recognise(Source(path))
    context = collector.context(tz=rng.choice(["UTC", "Europe/Oslo"]), system=rng.choice([None, "named"]))
    summary, histories = Summary(collector, context, [Source(path)]), defaultdict(list)
    with contextlib.suppress(LifecycleError):
        for item in collector.collect(path, context=context):
            again = from_line(line := to_line(item), "again")
            try_line(line)
            try_line(damage_bytes(line, rng))
            if isinstance(again, Reject):
                summary.add([again])
            else:
                assert again == item, "an event does not read back as itself"
                histories[item.system, item.kind, item.id].append(item)
    for history in histories.values():
        fold(history)
        summary.add(history)
        summary.find_left_out(history)
    list(summary.lines(None))


def try_line(line):
    if (quick := fact_of(line)) is not None:
        event = parse_event(line)
        assert astuple(quick) == astuple(_Fact.of(event, event.canonical())), "the quick reader differs from the model"


def try_text(text):
    readers = (parse_duration_s, lambda text: parse_time(text, datetime.now(UTC)), Context("x", tz="Europe/Oslo").time)
    for read in readers:
        with contextlib.suppress(ValueError, Refused):
            read(text)


def find_samples(collectors, named):
    samples = defaultdict(list)
    for name, collector in collectors.items():
        for path in sorted((FIXTURES / name).glob("*")):
            samples[name] += [path] if path.is_file() or collector.folders else files_in(path)
    for path in named:
        with contextlib.suppress(LifecycleError):
            if collector := _registry.recognise(Source(path), collectors):
                samples[collector.name].append(path)
    for name in collectors.keys() - samples.keys():
        print(f"No samples for {name}: put some in {FIXTURES / name}")
    small = {name: [p for p in paths if p.stat().st_size <= MAX_SAMPLE_BYTES] for name, paths in samples.items()}
    return {name: paths for name, paths in small.items() if paths} | {"text": TEXTS}


def files_in(path):
    return sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]


def run_case(name, sample, collectors, folder, rng):
    if name == "text":
        (folder / "text").write_bytes(data := damage_bytes(damage_bytes(sample.encode(), rng), rng))
        try_text(data.decode(errors="surrogateescape"))
        return
    path = folder / sample.name
    if sample.is_dir():
        shutil.copytree(sample, path, copy_function=shutil.copyfile)
    else:
        shutil.copyfile(sample, path)
    for file in rng.sample(files := files_in(path), min(len(files), 6)):
        damage_file(file, rng)
    try_collector(collectors[name], collectors, path, rng)


def hang(*_):
    raise Hang(f"took more than {CASE_LIMIT_S} s of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--cases", type=int, help="stop after this many, if that is sooner")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--only", action="append", metavar="NAME", help="a collector, or `text`")
    parser.add_argument("samples", nargs="*", type=Path)
    arguments = parser.parse_args()
    collectors, broken = _registry.load_all()
    samples = find_samples(collectors, arguments.samples)
    names = arguments.only or sorted(samples)
    kept = Path(tempfile.mkdtemp(prefix="lifecycle-fuzz-"))
    signal.signal(signal.SIGPROF, hang)
    cases, faults, end = Counter(), set(broken.values()), time.monotonic() + arguments.seconds
    print(f"Seed {arguments.seed}", *broken.values(), sep="\n")
    while time.monotonic() < end and cases.total() != arguments.cases:
        name = names[cases.total() % len(names)]
        cases[name] += 1
        rng = random.Random(f"{arguments.seed} {name} {cases[name]}")
        folder = kept / f"{name}-{cases[name]}"
        folder.mkdir()
        signal.setitimer(signal.ITIMER_PROF, CASE_LIMIT_S)
        try:
            run_case(name, rng.choice(samples[name]), collectors, folder, rng)
        except (Exception, Hang) as error:
            frame = traceback.extract_tb(error.__traceback__)[-2 if isinstance(error, Hang) else -1]
            if (fault := (type(error), frame.filename, frame.lineno)) not in faults:
                faults.add(fault)
                print(f"\nFAULT with {folder}\n{traceback.format_exc(-4)[:2000]}", flush=True)
                continue
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        shutil.rmtree(folder)
    print(f"{len(faults)} distinct faults in {cases.total():,} cases: {dict(cases)}")
    if not faults:
        kept.rmdir()
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
