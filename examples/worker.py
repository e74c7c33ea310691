"""A worker process of scheduler.py. It shares no state with the scheduler's tracer: an id and a number are enough."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from lifecycle import Tracer

JOB_PROGRAM = Path(__file__).absolute().with_name("job.py")


@dataclass(frozen=True)
class Order:
    id: str
    name: str
    attempt: int
    time_limit_s: float | None


def work(system: str, worker_id: str, scheduler: Connection) -> None:
    tracer = Tracer(system)
    tracer.worker(worker_id).running()
    scheduler.send("ready")
    while order := scheduler.recv():
        scheduler.send(carry_out(tracer, order))


def carry_out(tracer: Tracer, order: Order) -> str:
    job = tracer.job(order.id, attempt=order.attempt)
    with tempfile.TemporaryDirectory() as folder:
        job.provisioned()
        command = [sys.executable, str(JOB_PROGRAM), order.name, str(order.attempt)]
        # env() holds TRACEPARENT, which puts the job's own spans under its running stage.
        process = subprocess.Popen(command, cwd=folder, env=job.env())
        job.running()
        try:
            status = process.wait(order.time_limit_s)
        except subprocess.TimeoutExpired:
            job.killing()
            process.terminate()
            process.wait()
            # Only now: a signal that was sent is not yet a job that is gone.
            job.killed(outcome="timeout", reason=f"ran for more than {order.time_limit_s} s")
            return "timeout"
        job.finishing()
    if status:
        job.completed(outcome="failure", reason=f"exit status {status}")
        return "failure"
    job.completed(outcome="success")
    return "success"
