"""A small disk that can be filled."""

import contextlib
import errno
import os
import subprocess


@contextlib.contextmanager
def small_disk(folder, size="128m"):
    """Mount a tmpfs on the folder, and yield whether that was allowed."""
    command = ["mount", "-t", "tmpfs", "-o", f"size={size}", "lifecycle-chaos", folder]
    try:
        subprocess.run(command, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        yield False
        return
    # However this process ends, the pipe closes and the guard takes the mount away.
    guard = ["sh", "-c", 'read line; umount -l "$0"', folder]
    with subprocess.Popen(guard, stdin=subprocess.PIPE, start_new_session=True):
        yield True


def fill(ballast, left_bytes=0):
    """Grow this file until its disk is full, or nearly."""
    with open(ballast, "ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(2**20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    if left_bytes:
        os.truncate(ballast, max(0, os.path.getsize(ballast) - left_bytes))
