"""JSON values from lines or from a stream of any size."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from . import bytes as _bytes
from .records import Record, Refused

MAX_DEPTH = 100
MAX_VALUE_BYTES = 32 * 2**20
_TOO_DEEP = f"JSON nested more than {MAX_DEPTH} deep"
_decode = json.JSONDecoder().raw_decode
_skip_space = re.compile(r"\s*").match

_Tokens = Iterator[tuple[str, Any]]


def is_json_lines(head: str) -> bool:
    """Whether most lines hold whole values. Then a broken one spoils only itself."""
    lines = [line.strip() for line in head.split("\n")[:-1] if line.strip()]
    if not lines or lines[0] in ("[", "{") or lines[0].endswith(("[", ",")):
        return False
    return 2 * sum(line[0] + line[-1] in ("{}", "[]") for line in lines) >= len(lines)


def from_lines(
    lines: Iterable[Record[str]], expand: Sequence[str], reject: Callable[[Record[Any], str], None]
) -> Iterator[Record[Any]]:
    for line in lines:
        try:
            values = list(_values_in(line.value.strip()))
        except RecursionError:
            reject(line, _TOO_DEEP)
        except ValueError as error:
            reject(line, f"not valid JSON: {getattr(error, 'msg', error)}")
        else:
            for value in values:
                for key, part in _parts(value, expand):
                    whole = part is value and len(values) == 1
                    yield Record(part, line.place, line.number, line.raw if whole else None, key)


def _values_in(text: str) -> Iterator[Any]:
    position = 0
    while position < len(text):
        start = position
        value, position = _decode(text, start)
        if text.count("[", start, position) + text.count("{", start, position) > MAX_DEPTH:
            _check_depth(value)
        yield value
        position = space.end() if (space := _skip_space(text, position)) else position


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nests = [nest.values() if isinstance(nest, dict) else nest for nest in level if isinstance(nest, dict | list)]
        if not nests:
            return
        level = [item for nest in nests for item in nest]
    raise RecursionError


def _parts(value: Any, expand: Sequence[str]) -> Iterator[tuple[str, Any]]:
    for item in value if isinstance(value, list) else [value]:
        lists = [key for key in item if key in expand and isinstance(item[key], list)] if isinstance(item, dict) else []
        for key in lists:
            yield from ((key, part) for part in item[key])
        yield "", item | {key: [] for key in lists} if lists else item


def from_stream(chunks: Iterator[bytes], expand: Sequence[str], place: str) -> Iterator[Record[Any]]:
    import ijson  # not at the top, since Cylc's event handler must load on a plain install

    number = unyielded_bytes = 0

    def guarded() -> Iterator[bytes]:
        nonlocal unyielded_bytes
        blank = True
        for chunk in _bytes.recode(chunks, "utf-8", _bytes.LENIENT):
            unyielded_bytes += len(chunk)
            if unyielded_bytes > MAX_VALUE_BYTES:
                raise Refused(f"JSON value {number + 1} is larger than the limit of {MAX_VALUE_BYTES // 2**20} MiB")
            blank = blank and not chunk.strip()
            yield chunk
        if blank:
            yield b"[]"

    tokens = ijson.basic_parse(_bytes.ChunkFile(guarded()), multiple_values=True, use_float=True)
    try:
        for key, value in _top_level(tokens, expand):
            number, unyielded_bytes = number + 1, 0
            yield Record(value, f"{place}, value", number, None, key)
    except (ijson.JSONError, UnicodeError) as error:
        detail = error.args[0] if error.args else ""
        cause = (_bytes.decode(detail) if isinstance(detail, bytes) else str(error)).partition("\n")[0]
        raise Refused(f"its JSON is broken or cut short at value {number + 1} ({cause})") from None


def _top_level(tokens: _Tokens, expand: Sequence[str]) -> Iterator[tuple[str, Any]]:
    for first in tokens:
        for token in _until("end_array", tokens) if first[0] == "start_array" else [first]:
            if token[0] != "start_map":
                yield "", _build(token, tokens, 1)
                continue
            rest: dict[str, Any] = {}
            for _, key in _until("end_map", tokens):
                start = next(tokens)
                if key in expand and start[0] == "start_array":
                    rest[key] = []
                    yield from ((key, _build(item, tokens, 3)) for item in _until("end_array", tokens))
                else:
                    rest[key] = _build(start, tokens, 2)
            yield "", rest


def _until(end: str, tokens: _Tokens) -> _Tokens:
    for token in tokens:
        if token[0] == end:
            return
        yield token


def _build(token: tuple[str, Any], tokens: _Tokens, depth: int) -> Any:
    kind, value = token
    if kind != "start_map" and kind != "start_array":
        return value
    if depth > MAX_DEPTH:
        raise Refused(f"it holds {_TOO_DEEP}")
    if kind == "start_array":
        return [_build(item, tokens, depth + 1) for item in _until("end_array", tokens)]
    return {key: _build(next(tokens), tokens, depth + 1) for _, key in _until("end_map", tokens)}
