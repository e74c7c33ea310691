"""Downloads and builds, kept in the user's cache folder."""

import os
import shutil
import subprocess

from filelock import FileLock
from platformdirs import user_cache_path


class MissingTool(Exception):
    """A server cannot run here, because a program that it needs is not installed."""


def in_ci():
    """In CI a missing tool is a failure, so that the tests that need it cannot go unrun unnoticed."""
    return os.environ.get("CI", "").lower() in ("true", "1")


def require(program, purpose):
    path = shutil.which(program)
    if path is None:
        raise MissingTool(f"{purpose} needs `{program}`, which is not on the PATH")
    return path


def run(command, folder, **variables):
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"`{' '.join(map(str, command))}` failed:\n{(done.stdout + done.stderr)[-4000:]}")
    return done.stdout


def cached(name, build):
    """The folder `name`, which `build(folder)` fills on first use. Runs at the same time wait for one build."""
    root = user_cache_path("lifecycle-test-servers", ensure_exists=True)
    folder = root / name
    with FileLock(root / f"{name}.lock"):
        if not folder.exists():
            partial = root / f"{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            build(partial)
            partial.rename(folder)
    return folder
