"""Settings of the process's two memory allocators, for a command that owns its process."""

from __future__ import annotations

import ctypes
import os
import platform

_M_ARENA_MAX = -8


def give_memory_back() -> None:
    """Call before the store is opened. Left alone, both keep freed memory for each thread: 130 MiB in a long import."""
    os.environ.setdefault("JE_MALLOC_CONF", "dirty_decay_ms:200,muzzy_decay_ms:0,narenas:2")  # the embedded engine's
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
