"""JSON values from lines or from a stream of any size."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from .bytes import ChunkFile, decode
from .records import Record, Refused

MAX_DEPTH = 100
MAX_VALUE_BYTES = 32 * 2**20
GUARD = ")]}'"
"""The line with which Google's servers begin a reply, so that no browser can run it as a script."""
_TOO_DEEP = f"JSON nested more than {MAX_DEPTH} deep"
_first_value = json.JSONDecoder().raw_decode


def is_json_lines(head: str) -> bool:
    """Whether most lines hold whole values. Then a broken one spoils only itself."""
    lines = [line.strip() for line in head.split("\n")[:-1] if line.strip()]
    if not lines or lines[0] in ("[", "{") or lines[0].endswith(("[", ",")):
        return False
    return 2 * sum(line[0] + line[-1] in ("{}", "[]") for line in lines) >= len(lines)


def from_line(line: Record[str], expand: Sequence[str]) -> list[Record[Any]]:
    """Raises ValueError."""
    values, rest = [], line.value.strip()
    try:
        while rest:
            value, end = _first_value(rest)
            values.append(value)
            rest = rest[end:].lstrip()
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except ValueError as error:
        raise ValueError(f"not valid JSON: {getattr(error, 'msg', error)}") from None
    if line.value.count("[") + line.value.count("{") > MAX_DEPTH and _is_too_deep(values):
        raise ValueError(_TOO_DEEP)
    return [
        Record(part, line.place, line.number, line.raw if part is value and len(values) == 1 else None, key)
        for value in values
        for key, part in _parts(value, expand)
    ]


def _is_too_deep(level: list[Any]) -> bool:
    for _ in range(MAX_DEPTH + 1):
        nests = [nest.values() if isinstance(nest, dict) else nest for nest in level if isinstance(nest, dict | list)]
        level = list(chain.from_iterable(nests))
    return bool(nests)


def _parts(value: Any, expand: Sequence[str]) -> Iterator[tuple[str, Any]]:
    for item in value if isinstance(value, list) else [value]:
        lists = [key for key in item if key in expand and isinstance(item[key], list)] if isinstance(item, dict) else []
        for key in lists:
            yield from ((key, part) for part in item[key])
        yield "", item | {key: [] for key in lists} if lists else item


def from_stream(chunks: Iterable[bytes], expand: Sequence[str], place: str) -> Iterator[Record[Any]]:
    import ijson

    number = unyielded_bytes = 0

    def limited() -> Iterator[bytes]:
        nonlocal unyielded_bytes
        for chunk in chunks:
            unyielded_bytes += len(chunk)
            if unyielded_bytes > MAX_VALUE_BYTES:
                raise Refused(f"JSON value {number + 1} is larger than the limit of {MAX_VALUE_BYTES // 2**20} MiB")
            yield chunk

    try:
        for key, value in _values(ChunkFile(limited()), expand):
            number, unyielded_bytes = number + 1, 0
            yield Record(value, f"{place}, value", number, None, key)
    except (ijson.JSONError, UnicodeError) as error:
        detail = error.args[0] if error.args else ""
        cause = (decode(detail) if isinstance(detail, bytes) else str(error)).partition("\n")[0]
        raise Refused(f"its JSON is broken or cut short at value {number + 1} ({cause})") from None


def _values(file: ChunkFile, expand: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """ijson builds the values. The tokens inside a list to expand go to a builder of their own."""
    import ijson

    built, builder = ijson.sendable_list(), ijson.get_backend(ijson.backend).items_basecoro
    whole = send = builder(built, "").send
    root, key, is_between_values = "", "", True
    # A small buffer, since ijson spells out the path of each token in it before the depth can be checked.
    for token in ijson.parse(file, buf_size=4096, multiple_values=True, use_float=True):
        path, kind, _ = token
        if len(path) >= MAX_DEPTH and path.count(".") >= MAX_DEPTH:
            raise Refused(f"it holds {_TOO_DEEP}")
        if is_between_values and not path and kind in ("start_array", "end_array"):
            root = "item." * (kind == "start_array")
            whole = send = builder(built, root[:-1]).send
            continue
        if kind == "end_array" and key and path == root + key:
            key, send = "", whole
        send(token)
        is_between_values = False
        if built:
            yield key, built.pop()
            is_between_values = not key
        elif kind == "start_array" and not key and path.removeprefix(root) in expand:
            key, send = path.removeprefix(root), builder(built, f"{path}.item").send
