"""Reading the package's .sql files."""

from __future__ import annotations

import functools
import re
from importlib import resources


@functools.cache
def read_sql(package: str, name: str) -> str:
    """The text of one file of a package, such as `read_sql(__package__, "sql/history.sql")`."""
    return resources.files(package).joinpath(name).read_text(encoding="utf-8")


@functools.cache
def named_queries(package: str, name: str) -> dict[str, str]:
    """The statements of a file that holds several, each under a line `-- name: NAME`."""
    parts = re.split(r"^-- name: (\w+)\n", read_sql(package, name), flags=re.MULTILINE)
    return {key: sql.strip().removesuffix(";") for key, sql in zip(parts[1::2], parts[2::2], strict=True)}
