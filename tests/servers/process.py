"""What the servers share: ports, starting, stopping, and dying with the process that started them."""

import contextlib
import random
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

HOST = "127.0.0.1"
_START_TIMEOUT_S = 240
_STOP_TIMEOUT_S = 30
_reservations = []


def free_port():
    """A port that stays ours while its server is down.

    It lies below the range that the system gives to outgoing connections, and a UDP socket of the same number tells
    other test runs that it is taken.
    """
    while True:
        port = random.SystemRandom().randrange(20_000, 32_000)
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((HOST, port))
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port


def fetch(url):
    """The body at a loopback URL, whatever proxy the environment names. Raises OSError."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as response:
        return response.read()


def answers(url):
    try:
        fetch(url)
    except OSError:
        return False
    return True


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Server:
    """One server, with its settings, data and `server.log` in `folder`. A subclass gives `command` and `ready`."""

    environment = None

    def __init__(self, folder):
        self.folder = Path(folder).absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = self.folder / "server.log"
        self._process = None
        self._guard = None

    def command(self):
        """Prepare the folder, and return the command line."""
        raise NotImplementedError

    def ready(self):
        raise NotImplementedError

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        """Return once the server answers. Does nothing if it runs."""
        if self.running:
            return self
        self.kill()
        command = self.command()
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        # However this process ends, the pipe closes and the guard ends the server, even a frozen one.
        self._guard = subprocess.Popen(
            ["sh", "-c", 'read line; kill -9 "$0"', str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            self._wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def _wait_until_ready(self):
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not self.ready():
            if not self.running or time.monotonic() > deadline:
                tail = self.log.read_text(errors="replace")[-4000:]
                raise RuntimeError(f"{type(self).__name__} did not start. The end of {self.log}:\n{tail}")
            time.sleep(0.1)

    def stop(self):
        """SIGTERM, and SIGKILL if that takes too long."""
        if self.running:
            self.thaw()
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_TIMEOUT_S)
        self.kill()

    def kill(self):
        """SIGKILL."""
        # The guard goes first, so that it never signals a number that another process has since been given.
        for process in (self._guard, self._process):
            if process is not None:
                process.kill()
                process.wait()
        if self._guard is not None:
            self._guard.stdin.close()
        self._process = self._guard = None

    def freeze(self):
        """SIGSTOP: connections are still accepted, and never answered."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
