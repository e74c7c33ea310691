"""The processes of a round, and the record of what their emits returned."""

import contextlib
import json
import subprocess
import sys
import threading
from pathlib import Path

from .workload import Call

_ROOT = Path(__file__).parents[2]


class Violation(Exception):
    """The product broke a promise, or did not get somewhere in time."""


class Ledger:
    """What the hosts say that they emitted. It owes nothing to the log, Kafka or the store."""

    def __init__(self):
        self.entries = []
        """(stream, Call, fate), where fate is kept, dropped or skipped."""
        self.torn = []
        self.excused = 0

    @contextlib.contextmanager
    def excusing_drops(self):
        before = len(self.calls("dropped"))
        yield
        self.excused += len(self.calls("dropped")) - before

    def calls(self, fate):
        return [call for _, call, its_fate in self.entries.copy() if its_fate == fate]

    def count(self, stream, fate=None):
        return sum(name == stream and fate in (None, its_fate) for name, _, its_fate in self.entries.copy())


class Process:
    """It can be started again after its end. Each one ends by itself when its standard input closes."""

    def __init__(self, name, folder, env):
        self.name, self._env = name, env
        self.log = folder / f"{name}.log"
        self.expected = False
        """Whether it would be a violation to find it ended."""
        self._popen = None

    def _start(self, module, *arguments, stdout=None):
        with self.log.open("ab") as log:
            self._popen = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.{module}", *map(str, arguments)],
                cwd=_ROOT,
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=stdout or log,
                stderr=log,
                bufsize=0,
                start_new_session=True,
            )

    @property
    def pid(self):
        return self._popen.pid

    @property
    def status(self):
        """The exit status, or None while it runs."""
        return self._popen.poll()

    def wait(self, patience_s):
        try:
            self._popen.wait(patience_s)
        except subprocess.TimeoutExpired:
            raise Violation(f"{self.name} still ran after {patience_s} s") from None
        finally:
            self.kill()

    def kill(self):
        self.expected = False
        if self._popen is None:
            return
        self._popen.kill()
        self._popen.wait()
        self._popen.stdin.close()

    def last_words(self):
        return " | ".join(self.log.read_text(errors="replace").splitlines()[-3:])


class Command(Process):
    """One `lifecycle` command, under the launcher."""

    def __init__(self, name, folder, env, defect, arguments):
        super().__init__(name, folder, env)
        self._arguments = (folder / name, defect or "none", *arguments)
        self._daemon = arguments[0] in ("consume", "ship")
        self._order, self._beats = folder / f"{name}.kill", folder / f"{name}.beats"
        self._beats.touch()

    def start(self):
        self._start("launcher", *self._arguments)
        self.expected = self._daemon
        return self

    @property
    def beats(self):
        return self._beats.stat().st_size

    @property
    def writes(self):
        """How many statements that change the store it has begun."""
        return self._beats.with_suffix(".writes").stat().st_size

    def doom(self, point, delay_s=0, *disk):
        """It is killed there. Given a file and the bytes to leave free, it fills that file's disk instead."""
        self.expected = False
        draft = self._order.with_suffix(".draft")
        draft.write_text(json.dumps([point, delay_s, *disk]))
        draft.rename(self._order)

    def ask_to_stop(self):
        self.expected = False
        self._popen.terminate()


class Emitter(Process):
    """After a kill it goes on from the first call that had not returned, as a scheduler would that keeps its state."""

    def __init__(self, name, folder, env, ledger, **options):
        super().__init__(name, folder, env)
        self.home = Path(env["LIFECYCLE_HOME"])
        self.obeyed = 0
        self._ledger, self._options = ledger, options
        self._listener = None

    def start(self):
        given_up = [call.id for call in self._ledger.calls("dropped")]
        state = {"name": self.name, "done": self._ledger.count(self.name), "given_up": given_up}
        self._start("emitter", json.dumps(self._options | state), stdout=subprocess.PIPE)
        self._listener = threading.Thread(target=self._listen, args=(self._popen.stdout,), daemon=True)
        self._listener.start()
        self.expected = True
        return self

    def order(self, *words):
        self._popen.stdin.write(json.dumps(words).encode() + b"\n")

    def ask_to_stop(self):
        self.expected = False
        self._popen.stdin.close()

    def kill(self):
        super().kill()
        self._listener.join(60)

    def _listen(self, pipe):
        with pipe, open(pipe.fileno(), "rb", closefd=False) as lines:
            for message in map(json.loads, lines):
                if "call" in message:
                    self._ledger.entries.append((message["stream"], Call(*message["call"]), message["fate"]))
                elif "torn" in message:
                    self._ledger.torn.append(bytes.fromhex(message["torn"]))
                else:
                    self.obeyed += 1
