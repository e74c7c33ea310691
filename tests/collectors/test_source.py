import bz2
import gzip
import io
import json
import lzma
import os
import sys
import threading
from types import SimpleNamespace

import pytest
import zstandard

from lifecycle._collect import bytes as _bytes
from lifecycle._collect import json as _json
from lifecycle.collectors import Refused, Source

from .helpers import text_source

TEXT = "first café\n\nthird\n"
SAVED = {
    "plain": TEXT.encode(),
    "no last newline": TEXT.rstrip().encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "crcrlf": TEXT.replace("\n", "\r\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": TEXT.encode("utf-16-le"),
    "utf-16-be with no mark": TEXT.encode("utf-16-be"),
    "utf-32": TEXT.encode("utf-32"),
    "windows-1252": TEXT.encode("cp1252"),
    "gzip of utf-16": gzip.compress(TEXT.encode("utf-16"), mtime=0),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz of windows-1252": lzma.compress(TEXT.encode("cp1252")),
    "zstd": zstandard.compress(TEXT.encode()),
    "two gzip members": gzip.compress(b"first caf\xc3", mtime=0) + gzip.compress(b"\xa9\n\nthird\n", mtime=0),
}


def numbered(source):
    return [(line.number, line.value) for line in source.lines()]


def values(text, *expand):
    return [(record.key, record.value) for record in text_source(text).json(*expand)]


@pytest.mark.parametrize("form", SAVED)
def test_lines_are_the_same_however_the_file_was_saved(form):
    source = text_source(SAVED[form])
    assert source.head.startswith("first café\n")
    assert numbered(source) == [(1, "first café"), (3, "third")]


def test_one_name_in_another_encoding_spoils_no_other_wherever_it_stands():
    data = "сборка\n".encode() + b"caf\xe9\n" + b"plain\n" * 20_000 + b"\x80 5\n"
    lines = list(text_source(data).lines())
    assert [lines[at].value for at in (0, 1, -1)] == ["сборка", "café", "€ 5"]
    assert lines[1].data == b"caf\xe9"


@pytest.mark.parametrize("word", ["é", "Ã©", "\u200b\x85", "🙂🙂", "±§¤¤¤", "构建", "\ufffd"])
def test_utf8_is_never_taken_for_anything_else(word):
    assert numbered(text_source(f"a{word}b".encode() + b",\x93caf\xe9\x94,\x81")) == [(1, f"a{word}b,“café”,\x81")]


@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_named_encoding(encoding):
    source = Source("input", data='{"name": "сборка"}\n'.encode(encoding), encoding=encoding)
    assert source.head == '{"name": "сборка"}\n'
    assert [record.value for record in source.json()] == [{"name": "сборка"}]


def test_a_file_is_known_by_its_content_and_not_its_name(tmp_path):
    (tmp_path / "unpacked.gz").write_text(TEXT)
    assert Source(tmp_path / "unpacked.gz").head == TEXT
    assert text_source(b"\0" * 100 + b"\nafter a truncation\n").head.endswith("\nafter a truncation\n")


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress, zstandard.compress])
def test_any_packed_file_that_is_cut_short_is_refused(pack):
    with pytest.raises(Refused, match="cut short or damaged"):
        numbered(text_source(pack(TEXT.encode() * 50)[:-5]))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_growing_file_gives_each_whole_line_once(tmp_path, pack):
    log, memory = tmp_path / "log", {}

    def news(data):
        log.write_bytes(pack(data))
        return [(line.number, line.value) for line in Source(log).follow(memory)], Source(log).fingerprint()

    assert news(b"on") == ([], None)
    lines, name = news(b"one\r\ntw")
    assert lines == [(1, "one")]
    assert news(b"one\r\ntwo\ncaf\xe9\n") == ([(2, "two"), (3, "café")], name)
    assert news(b"one\r\ntwo\ncaf\xe9\n") == ([], name)


def test_lines_that_cross_chunks():
    lines = [f"{number} " + "é" * (number * 977 % 3000) + "." for number in range(200)]
    assert [line.value for line in text_source("\r\n".join(lines)).lines()] == lines


def test_an_endless_line_is_a_reject_and_its_neighbours_are_read():
    source = text_source(b"one\n" + b"x" * (_bytes.MAX_LINE_BYTES + 200_000) + b"\nthree\n")
    assert numbered(source) == [(1, "one"), (3, "three")]
    assert [(r.origin, r.cause) for r in source.rejects] == [
        ("input, line 2", "the line is longer than the limit of 16 MiB")
    ]


def test_gzip_that_is_cut_short_gives_what_it_has_and_is_then_refused():
    packed = gzip.compress("".join(f"{number}\n" for number in range(5000)).encode())
    lines = text_source(packed[: len(packed) // 2]).lines()
    assert next(lines).value == "0"
    with pytest.raises(Refused, match="cut short or damaged"):
        list(lines)


def test_a_gzip_bomb_is_refused():
    bomb = gzip.compress(b"x" * 2**24) * 20
    with pytest.raises(Refused, match="over 500 times its size"):
        list(text_source(bomb).lines())


def test_standard_input_is_read_once_after_a_look_and_twice_after_spool(monkeypatch):
    monkeypatch.setattr(_bytes, "PIPE_KEPT_BYTES", 100_000)

    def stdin():
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(b"a\n" * 100_000)))
        return Source("-")

    source = stdin()
    assert source.head.startswith("a\n")
    assert len(numbered(source)) == 100_000
    with pytest.raises(Refused, match="only once"):
        numbered(source)
    source = stdin()
    source.spool()
    assert len(numbered(source)) == len(numbered(source)) == 100_000


def test_closed_standard_input_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(Refused, match="closed"):
        numbered(Source("-"))


def test_a_named_pipe_loses_nothing_to_the_look(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[TEXT], daemon=True).start()
    source = Source(tmp_path / "pipe")
    assert source.head == TEXT
    assert len(numbered(source)) == 2


PAGE = {"before": 1, "jobs": [{"id": 1, "jobs": [9]}, {"id": 2.5}], "after": "é"}
PARTS = [("jobs", {"id": 1, "jobs": [9]}), ("jobs", {"id": 2.5}), ("", PAGE | {"jobs": []})]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(PAGE) * 2,
        json.dumps(PAGE) * 2 + "\n",
        f"{json.dumps(PAGE)}\n" * 2,
        json.dumps(PAGE, indent=2) * 2,
        json.dumps([PAGE, PAGE]) + "\n",
        json.dumps([PAGE, PAGE], indent=0),
        f"[{json.dumps(PAGE)},\n{json.dumps(PAGE)}]\n",
        f"[{json.dumps(PAGE)}\n,{json.dumps(PAGE)}]\n",
        json.dumps([PAGE, PAGE], ensure_ascii=False).encode("cp1252"),
    ],
)
def test_json_in_any_layout(text):
    assert values(text, "jobs") == PARTS * 2
    assert values(text) == [("", PAGE)] * 2


def test_only_the_lists_of_top_level_objects_are_expanded():
    odd = [{"item": {"jobs": [1]}, "": [2], "jobs": None}, [{"jobs": [3]}], 4]
    assert values(json.dumps(odd, indent=1) + json.dumps(odd[0], indent=1), "jobs") == [("", x) for x in [*odd, odd[0]]]


def test_a_broken_line_of_json_costs_only_itself():
    source = text_source('{"a":\n{"a":2}\n{"a":3}\n' + "[" * 5000 + "]" * 5000 + "\n")
    assert [record.value for record in source.json()] == [{"a": 2}, {"a": 3}]
    assert [reject.origin for reject in source.rejects] == ["input, line 1", "input, line 4"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"jobs": [1, 2, {"a', "broken or cut short at value 3"),
        ("[" * 500, "nested more than 100 deep"),
        ('{\n"a": "' + "x" * 300_000, "value 1 is larger than the limit"),
    ],
    ids=["cut", "deep", "large"],
)
def test_a_broken_document_is_refused(text, cause, monkeypatch):
    monkeypatch.setattr(_json, "MAX_VALUE_BYTES", 200_000)
    with pytest.raises(Refused, match=cause):
        values(text, "jobs")


@pytest.mark.parametrize(
    "text",
    [
        'Job ID,Name\n1,"a, b"\n2,c\n',
        "Report of job id, March\n\nJOB_ID ; name;\n1; a, b ;\n;;\nJOB_ID ; name;\n2;c;\n",
        'sep=;\n"jobid";"name"\n"1";"a, b"\n"2" ; "c"\n',
        "job-id\tName\n1\ta, b\n2\tc",
        "| Job ID | Name |\n|---|---|\n| 1 | a, b |\n| 2 | c |\n",
    ],
)
def test_tables_as_people_save_them(text):
    source = text_source(text)
    rows = [row.value for row in source.rows(["job id", "name"])]
    assert rows == [{"jobid": "1", "name": "a, b"}, {"jobid": "2", "name": "c"}]
    assert source.rejects == []


def test_bad_rows_are_rejects_and_the_rest_is_read():
    source = text_source('id,name\n1,"two\nlines"\n2,a,b\n3\n4,"open\n5,e\n6,"f"\n')
    assert [tuple(row.value.values()) for row in source.rows(["id"])] == [("1", "two\nlines"), ("5", "e"), ("6", "f")]
    assert [(reject.data, reject.cause) for reject in source.rejects] == [
        (b"2,a,b", "the row has 3 cells where the header has 2"),
        (b"3", "the row has 1 cell where the header has 2"),
        (b'4,"open', "a quote is not closed"),
    ]


def test_a_quoted_cell_keeps_its_blank_lines():
    source = text_source('id,name\r\n\r\n1,"one\r\n\r\n ""two"" "\r\n\r\n2,b\r\n')
    assert [(row.number, row.value["name"]) for row in source.rows(["id"])] == [(3, 'one\n\n "two"'), (7, "b")]
    assert source.rejects == []


def test_a_repeated_column_counts_only_where_its_values_agree():
    source = text_source("id,end,End\n1,a,a\n2,a,b\n")
    assert [row.value for row in source.rows(["id"])] == [{"id": "1", "end": "a"}]
    assert "'end' twice" in source.rejects[0].cause
