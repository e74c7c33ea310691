"""A small real scheduler, traced with lifecycle: `python examples/scheduler.py`.

It runs four jobs on two worker processes. One job fails and is retried, and one is killed and is slow to die.
"""

from __future__ import annotations

import argparse
import multiprocessing
import secrets
from dataclasses import replace
from multiprocessing.connection import Connection, wait

from worker import Order, work

from lifecycle import Tracer

POOL = "local"
WORKERS = 2
MAX_ATTEMPTS = 2
# Each job's name, and the names of the jobs that it needs.
JOBS = {"compile": [], "soak": [], "lint": [], "test": ["compile"]}
TIME_LIMITS_S = {"soak": 2.0}


class Scheduler:
    def __init__(self, system: str, push: str) -> None:
        self.system, self.push = system, push
        self.tracer = Tracer(system)
        self.blocked: list[Order] = []
        self.queue: list[Order] = []
        self.succeeded: set[str] = set()
        self.idle: list[Connection] = []
        self.busy: dict[Connection, Order] = {}
        self.workers: dict[Connection, str] = {}

    def run(self) -> None:
        self.tracer.pool(POOL).max_slots(WORKERS)
        for name in JOBS:
            self.submit(name)
        processes = [self.start_worker(f"{self.push}-worker-{number + 1}") for number in range(WORKERS)]
        while self.queue or self.busy:
            speaking = wait(list(self.workers))
            with self.tracer.loop("dispatch"):
                for connection in self.workers:
                    if connection in speaking:
                        self.hear_from(connection)
                while self.queue and self.idle:
                    self.assign(self.queue.pop(0), self.idle.pop(0))
        for order in self.blocked:
            self.tracer.job(order.id).completed(outcome="skip", reason="a job that it needs did not succeed")
        for (connection, worker_id), process in zip(self.workers.items(), processes, strict=True):
            self.tracer.worker(worker_id).stopping()
            connection.send(None)
            process.join()
            self.tracer.worker(worker_id).stopped()

    def submit(self, name: str) -> None:
        order = Order(f"{self.push}-{name}", name, attempt=1, time_limit_s=TIME_LIMITS_S.get(name))
        job = self.tracer.job(order.id, name=name, pool=POOL, group_id=self.push)
        if JOBS[name]:
            job.blocked(needs=[f"{self.push}-{need}" for need in JOBS[name]])
            self.blocked.append(order)
        else:
            job.queued()
            self.queue.append(order)

    def start_worker(self, worker_id: str) -> multiprocessing.process.BaseProcess:
        self.tracer.worker(worker_id, pool=POOL).requested()
        ours, theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=work, args=(self.system, worker_id, theirs), daemon=True)
        process.start()
        self.workers[ours] = worker_id
        return process

    def assign(self, order: Order, connection: Connection) -> None:
        self.tracer.job(order.id, attempt=order.attempt).assigned(host=self.workers[connection])
        self.busy[connection] = order
        connection.send(order)

    def hear_from(self, connection: Connection) -> None:
        """A worker speaks when it has started, and after each job."""
        result = connection.recv()
        self.idle.append(connection)
        order = self.busy.pop(connection, None)
        if order is None:
            return
        print(f"{order.id}, attempt {order.attempt}: {result}", flush=True)
        if result == "failure" and order.attempt < MAX_ATTEMPTS:
            self.tracer.job(order.id, attempt=order.attempt).retry().queued()
            self.queue.append(replace(order, attempt=order.attempt + 1))
        elif result == "success":
            self.succeeded.add(order.name)
            for free in [waiting for waiting in self.blocked if self.succeeded.issuperset(JOBS[waiting.name])]:
                self.tracer.job(free.id).queued()
                self.blocked.remove(free)
                self.queue.append(free)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--system", default="example", help="the name that reports and Jaeger show")
    parser.add_argument("--push", default=f"push-{secrets.token_hex(3)}", help="the start of each id; new in each run")
    arguments = parser.parse_args()
    Scheduler(arguments.system, arguments.push).run()
    print(f"\nTry: lifecycle show {arguments.push}-test")


if __name__ == "__main__":
    main()
