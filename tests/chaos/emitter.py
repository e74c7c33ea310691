"""A host: it emits through the library, and after each emit has returned it says so on standard output.

Standard input gives it orders, one a line, which are the methods of Host. At the end of that input it exits normally.
"""

import itertools
import json
import multiprocessing
import os
import select
import signal
import sys
import threading
import time

import time_machine

from lifecycle import Tracer

from .workload import calls

_PAUSE_S = 0.04
_write = os.write


def tell(**message):
    _write(1, json.dumps(message).encode() + b"\n")


class Host:
    def __init__(self, name, system, start_s, ship, done, given_up):
        self.name, self.system, self.start_s, self.ship = name, system, start_s, ship
        self.tracer = Tracer(system, ship=ship)
        self.calls = itertools.islice(calls(name, start_s), done, None)
        # A job is given up at its first drop. Without its start, its spans would wait for a minute.
        self.given_up = set(given_up)
        self.idle = False

    def run(self):
        with open(0, "rb", buffering=0) as orders:
            while True:
                if select.select([orders], [], [], _PAUSE_S)[0]:
                    if not (line := orders.readline()):
                        return
                    order, *arguments = json.loads(line)
                    getattr(self, order)(*arguments)
                    tell(obeyed=order)
                elif not self.idle:
                    self.emit_next()

    def emit_next(self):
        while not self.emit(self.tracer, self.name, next(self.calls)):
            pass

    def emit(self, tracer, stream, call):
        if call.id in self.given_up:
            tell(stream=stream, call=call, fate="skipped")
            return False
        before = tracer.dropped
        call.make(tracer)
        if tracer.dropped > before:
            self.given_up.add(call.id)
        tell(stream=stream, call=call, fate="dropped" if tracer.dropped > before else "kept")
        return True

    def fork(self, stream, moment):
        """Another thread forks while this one is in an emit, just before or after its write. The child emits too."""

        def emit_in_child():
            for call in itertools.islice(calls(stream, self.start_s), 60):
                self.emit(self.tracer, stream, call)

        child = multiprocessing.get_context("fork").Process(target=emit_in_child, daemon=True)

        def interrupt():
            forking = threading.Thread(target=child.start)
            forking.start()
            forking.join()

        self._during_write(moment, interrupt)
        child.join(60)
        assert child.exitcode == 0, f"the forked child's exit status is {child.exitcode}"

    def tear(self, fraction):
        """Die with only a part of a line written, as a machine does that loses power."""

        def write_part(fd, line):
            if threading.current_thread() is threading.main_thread() and line.startswith(b"{"):
                part = line[: max(1, int((len(line) - 2) * fraction))]
                _write(fd, part)
                tell(torn=part.hex())
                os.kill(os.getpid(), signal.SIGKILL)
            return _write(fd, line)

        os.write = write_part
        self.emit_next()

    def rest(self):
        self.idle = True

    def wake(self, later_s):
        time_machine.travel(time.time() + later_s).start()
        self.idle = False

    def flood(self, stream, cap_bytes):
        """Emit without a pause under a small cap, until the log has refused some events."""
        tracer = Tracer(self.system, ship=False, log_max_bytes=cap_bytes)
        for call in itertools.islice(calls(stream, self.start_s), 20_000):
            self.emit(tracer, stream, call)
            if tracer.dropped >= 25:
                return
        raise AssertionError("the log's cap was never enforced")

    def _during_write(self, moment, action):
        def watch(frame, event, function):
            if event == moment and function is _write and frame.f_code is not tell.__code__:
                sys.setprofile(None)
                action()

        sys.setprofile(watch)
        self.emit_next()


if __name__ == "__main__":
    Host(**json.loads(sys.argv[1])).run()
