"""A query with its parameters filled in, for people to read and run elsewhere."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from lifecycle._base.text import printable

# Comments and quoted text come first, so that what looks like a parameter inside them is passed over.
_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`\\]|\\.)*`|\{\s*(\w+)\s*:\s*([^{}]+?)\s*\}""",
    re.DOTALL,
)


def parameters(sql: str) -> set[str]:
    return {match[1] for match in _TOKEN.finditer(sql) if match[1]}


def bare(sql: str) -> str:
    """The query with its comments and quoted text blanked out, at the same length."""
    return _TOKEN.sub(lambda match: (" " if match[0][0] in "-/" else "?") * len(match[0]), sql)


def fill(sql: str, params: Mapping[str, Any]) -> str:
    def replace(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        value, type_ = params[match[1]], match[2]
        if type_ == "Identifier":
            return f"`{_escaped(value)}`"
        if type_ == "String" and isinstance(value, str):
            return _literal(value)
        return f"CAST({_literal(value)} AS {type_})"

    return _TOKEN.sub(replace, sql)


def _literal(value: Any) -> str:
    if isinstance(value, datetime):
        value = value.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
    if isinstance(value, str):
        return f"'{_escaped(value)}'"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return "NULL" if value is None else str(value).lower()


def _escaped(text: str) -> str:
    """As bytes goes whatever could end the text, act on a terminal, or be taken by a client for a parameter."""
    return "".join(
        "".join(f"\\x{byte:02X}" for byte in char.encode()) if char in "\\'`{};$%" or printable(char) != char else char
        for char in text.encode(errors="backslashreplace").decode()
    )
