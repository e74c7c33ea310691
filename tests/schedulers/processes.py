"""What the real schedulers' tests share: a network of their own, daemons, and waiting."""

import functools
import socket
import subprocess
import time
from contextlib import contextmanager

PATIENCE_S = 120


@functools.cache
def own_network():
    """Bring up loopback in the namespace that `run` has made, where all ports are free and nothing is in reach."""
    assert [name for _, name in socket.if_nameindex() if _is_up(name)] == [], "start this through tests/schedulers/run"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def _is_up(interface):
    shown = subprocess.run(["ip", "link", "show", "up", "dev", interface], capture_output=True, check=True)
    return bool(shown.stdout)


def until(condition, what, patience_s=PATIENCE_S):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up after {patience_s} s of waiting until {what}"
        time.sleep(0.25)
    return value


@contextmanager
def background(command, log, env, patience_s=30):
    """A process that is stopped, by its id, on leaving."""
    with log.open("ab") as output:
        process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(patience_s)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
