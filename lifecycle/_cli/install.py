"""How to add the extra [server] to a plain install."""

from __future__ import annotations

import importlib.util
import re
import shlex
import sys
from importlib import metadata


def install_command() -> str | None:
    """A command that installs the extra's libraries beside this Python, or None if it has them all.

    It names the libraries and never this distribution, whose name anyone could register on PyPI.
    """
    marked = (re.subn(r'(;| and) extra == "server"$', "", line) for line in metadata.requires("lifecycle-tracer") or ())
    requirements = [requirement for requirement, in_extra in marked if in_extra]
    if all(any(metadata.distributions(name=re.split(r"[^\w.-]", line)[0])) for line in requirements):
        return None
    # An environment that uv made has no pip.
    has_pip = importlib.util.find_spec("pip")
    tool = [sys.executable, "-m", "pip", "install"] if has_pip else ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*tool, *requirements])
