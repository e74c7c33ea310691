"""Reading the package's .sql files."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from importlib import resources

PARAMETER = re.compile(r"\{\s*(\w+)\s*:\s*([^{}]+?)\s*\}")
_VIEW_CALL = re.compile(r"\b(_\w+)\(((?:[^()]|\([^()]*\))*)\)")


@functools.cache
def read_sql(package: str, name: str) -> str:
    """The text of one file of a package, such as `read_sql(__package__, "sql/history.sql")`."""
    return resources.files(package).joinpath(name).read_text(encoding="utf-8")


@functools.cache
def named_queries(package: str, name: str) -> dict[str, str]:
    """The statements of a file that holds several, each under a line `-- name: NAME`."""
    parts = re.split(r"^-- name: (\w+)\n", read_sql(package, name), flags=re.MULTILINE)
    return {key: sql.strip().removesuffix(";") for key, sql in zip(parts[1::2], parts[2::2], strict=True)}


def inline_views(sql: str, stand_ins: Mapping[str, str]) -> str:
    """One of the package's queries, with each call of a parameterized view replaced by its text or its stand-in.

    The result is the same, but comes far sooner: ClickHouse plans such a view again for each view that encloses it.
    """

    def replace(call: re.Match[str]) -> str:
        if call[1] in stand_ins:
            return stand_ins[call[1]]
        arguments = dict(argument.split(" = ", 1) for argument in re.split(r",\s*(?=\w+ = )", call[2].strip()))
        body = read_sql("lifecycle.schemas", f"views/{call[1]}.sql").partition(f"VIEW {call[1]} AS\n")[2].rstrip(";\n")
        body = PARAMETER.sub(lambda used: arguments[used[1]], body)
        return f"(\n{inline_views(body, stand_ins)}\n)"

    return _VIEW_CALL.sub(replace, re.sub(r"^ *--.*\n", "", sql, flags=re.MULTILINE))
