"""Running a command as a job, so that to its caller it behaves as it would alone."""

from __future__ import annotations

import os
import signal
from collections.abc import Sequence

from .endings import STOP_SIGNALS, STOPPED_FROM_OUTSIDE, outcome_of_status
from .handles import Job

_PASSED_ON = STOP_SIGNALS | {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
# How the program `timeout` exits when its command's time is up.
_TIMEOUT_STATUS = 124


def run_as_job(job: Job, command: Sequence[str]) -> int:
    """Returns the command's exit status, or as a shell does, 128 + the signal that ended it.

    Raises OSError if it cannot be started. Call it from the main thread, before any other has started.
    """
    # A signal that our caller ignores (nohup) stays ignored, here and in the command.
    awaited = {number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN} | {signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, lambda *_: None)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    job.running()
    try:
        # Python ignores these two for itself, and the command must not inherit that.
        defaults = (signal.SIGPIPE, signal.SIGXFSZ)
        pid = os.posix_spawnp(command[0], list(command), job.env(), setsigmask=mask, setsigdef=defaults)
    except OSError as error:
        job.completed(outcome="error", reason=f"cannot start: {error.strerror}")
        raise

    asked_by: signal.Signals | None = None
    while (ended := os.waitpid(pid, os.WNOHANG))[0] == 0:
        number, from_keyboard = _next_signal(awaited)
        if number in STOP_SIGNALS and asked_by is None:
            asked_by = number
            job.killing(reason=number.name)
        # The terminal has already sent Ctrl-C to the whole process group.
        if number != signal.SIGCHLD and not from_keyboard:
            os.kill(pid, number)

    status = os.waitstatus_to_exitcode(ended[1])
    reason = f"exit status {status}" if status >= 0 else f"signal {-status}"
    if asked_by is None and (arrived := STOP_SIGNALS & signal.sigpending()):
        asked_by = signal.Signals(min(arrived))
    timed_out = status == _TIMEOUT_STATUS and os.path.basename(command[0]) == "timeout"
    outcome = "timeout" if timed_out else outcome_of_status(status)
    if asked_by is not None:
        job.killed(reason=f"{reason} after {asked_by.name}")
    elif outcome in STOPPED_FROM_OUTSIDE:
        job.killed(outcome=outcome, reason=reason)
    else:
        job.completed(outcome=outcome, reason=reason if status else None)
    return status if status >= 0 else 128 - status


def _next_signal(awaited: set[signal.Signals]) -> tuple[signal.Signals, bool]:
    if not hasattr(signal, "sigwaitinfo"):
        return signal.Signals(signal.sigwait(awaited)), False
    info = signal.sigwaitinfo(awaited)
    from_kernel = info.si_code > 0
    return signal.Signals(info.si_signo), from_kernel and info.si_signo in (signal.SIGINT, signal.SIGQUIT)
