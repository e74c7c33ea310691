"""The faults. Each makes sure that it has struck, undoes what an operator would, and may return a detail to print."""

import contextlib
import os
import resource
import signal
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from lifecycle._log import LogReader
from lifecycle._log.files import OPEN, used_bytes

from .commands import JOBS, full_disk_during, kill_during
from .disk import fill

_KILLED = -signal.SIGKILL
_HOURS_S = 3 * 3600


def kill_emitter(pipeline, chance):
    emitter = chance.choice(pipeline.emitters)
    time.sleep(chance.random())
    emitter.kill()
    emitter.start()
    return emitter.name


def kill_shipper(pipeline, chance):
    point, delay_s = chance.choice([("polled", 0), ("polled", 0.002), ("delivered", 0)])
    _kill_at(pipeline, pipeline.shipper, point, delay_s)
    return "in mid-send" if delay_s else f"once {point}"


def kill_consumer_at(point, pipeline, chance):
    _kill_at(pipeline, pipeline.consumer, point)


def kill_consumer(pipeline, chance):
    delay_s = chance.uniform(0.001, 0.15)
    _kill_at(pipeline, pipeline.consumer, "validated", delay_s)
    return f"{delay_s * 1000:.0f} ms into a write"


def kill_import(pipeline, chance):
    importer, delay_s = pipeline.importer(), chance.uniform(0.001, 0.05)
    point = chance.choice(["validated", "inserted", "folded"])
    importer.doom(point, delay_s)
    pipeline.finish(importer.start(), _KILLED)
    pipeline.finish(importer.start())
    return f"{delay_s * 1000:.0f} ms after it had {point}"


def _kill_at(pipeline, command, point, delay_s=0):
    command.doom(point, delay_s)
    pipeline.finish(command, _KILLED)
    command.start()


def kill_server(name, pipeline, chance):
    server = getattr(pipeline.servers, name)
    time.sleep(chance.random())
    server.kill()
    _hosts_carry_on(pipeline, chance.uniform(0, 3))
    server.start()


def freeze_server(name, pipeline, chance):
    # The longest outlasts the clients' own time limits.
    server, seconds = getattr(pipeline.servers, name), chance.choice([2, 6, 18])
    server.freeze()
    try:
        _hosts_carry_on(pipeline, seconds)
    finally:
        server.thaw()
    return f"for {seconds} s"


def _hosts_carry_on(pipeline, seconds):
    time.sleep(seconds)
    for emitter in pipeline.emitters:
        pipeline.wait_for_emits(emitter, more=3)


def jaeger_down(pipeline, chance):
    pipeline.servers.jaeger.kill()
    pipeline.wait_for_more("spans to meet the outage", lambda: pipeline.gateway.failed, chance.randint(1, 3))
    pipeline.servers.jaeger.start()


def jaeger_answers(statuses, pipeline, chance):
    pipeline.gateway.status = status = chance.choice(statuses)
    requests = chance.randint(5, 60) if status == 400 else chance.randint(1, 3)
    pipeline.wait_for_more(f"spans to meet the {status}", lambda: pipeline.gateway.failed, requests)
    pipeline.gateway.status = None
    if status == 400:
        # What a collector has refused stays unsent until `export` or a restart.
        pipeline.stop(pipeline.consumer)
        pipeline.consumer.start()
    return f"{status} to {requests} or more requests"


def consumer_joins(pipeline, chance):
    """The one that joined before, if any, leaves at the same time."""
    before, pipeline.guest = pipeline.guest, pipeline.command("consume", "--no-export").start()
    if before is not None:
        pipeline.stop(before)
    pipeline.wait("the new consumer to store a batch", lambda: pipeline.guest.beats)


def consumer_leaves(pipeline, chance):
    if pipeline.guest is None:
        consumer_joins(pipeline, chance)
    guest, pipeline.guest = pipeline.guest, None
    if chance.random() < 0.5:
        guest.doom("polled")
        pipeline.finish(guest, _KILLED)
        return "killed with a batch in hand"
    pipeline.stop(guest)
    return "on SIGTERM"


def fork(pipeline, chance):
    emitter, moment = chance.choice(pipeline.emitters), chance.choice(["c_call", "c_return"])
    pipeline.ask(emitter, "fork", pipeline.new_name("child"), moment)
    return f"{emitter.name}, {'before' if moment == 'c_call' else 'after'} its write"


def torn_line(pipeline, chance):
    emitter = chance.choice(pipeline.emitters)
    emitter.expected = False
    emitter.order("tear", chance.random())
    pipeline.finish(emitter, _KILLED)
    files = _open_files(pipeline, emitter)
    pipeline.wait_for_emits(emitter.start())
    _age(files)
    return f"{emitter.name}, after {len(pipeline.ledger.torn[-1])} bytes"


def idle_writer(pipeline, chance):
    emitter = chance.choice(pipeline.emitters)
    pipeline.wait_for_emits(emitter)
    pipeline.ask(emitter, "rest")
    files, reader = _open_files(pipeline, emitter), LogReader(pipeline.log_folder(emitter.home))
    assert files, f"{emitter.name} has no open file"
    pipeline.wait("its files to be read", lambda: not {file.stem for file in files} & set(reader.backlog()))
    _age(files)
    pipeline.wait("its files to go", lambda: not any(list(file.parent.glob(f"{file.stem}.*")) for file in files))
    pipeline.ask(emitter, "wake", _HOURS_S)
    return emitter.name


def _open_files(pipeline, emitter):
    return list(pipeline.log_folder(emitter.home).glob(f"*-{emitter.pid}-*{OPEN}"))


def _age(files):
    for file in files:
        with contextlib.suppress(FileNotFoundError):
            os.utime(file, (time.time() - _HOURS_S,) * 2)


def log_cap(pipeline, chance):
    emitter = chance.choice(pipeline.emitters)
    cap_bytes = used_bytes(emitter.home) + chance.randint(5000, 50_000)
    with pipeline.ledger.excusing_drops():
        pipeline.ask(emitter, "flood", pipeline.new_name("flood"), cap_bytes)
    return emitter.name


def full_disk(pipeline, chance):
    """The scheduler's home fills up. On the local path that holds the embedded store too."""
    emitter = pipeline.emitters[0]
    pipeline.wait_for_emits(emitter)
    wanted = pipeline.ledger.count(emitter.name, "dropped") + chance.randint(5, 40)

    def dropped_enough():
        if pipeline.mounted:
            fill(pipeline.home / "ballast")
        return pipeline.ledger.count(emitter.name, "dropped") >= wanted

    with pipeline.ledger.excusing_drops():
        if pipeline.mounted:
            pipeline.wait("events to be dropped", dropped_enough)
            (pipeline.home / "ballast").unlink()
        else:
            limits = resource.prlimit(emitter.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(emitter.pid, resource.RLIMIT_FSIZE, (50, limits[1]))
            pipeline.wait("events to be dropped", dropped_enough)
            resource.prlimit(emitter.pid, resource.RLIMIT_FSIZE, limits)
        for each in pipeline.emitters:
            pipeline.wait_for_emits(each)
    return "a tmpfs" if pipeline.mounted else "mounting is not allowed here, so RLIMIT_FSIZE stands in"


def many_commands(pipeline, chance):
    # Not `rebuild`, which would repair what an earlier fault had left wrong.
    others = [("status",), ("report", "latency"), ("sql", "SELECT count() FROM stages"), ("dump",)]
    chosen = chance.sample(others, 3)
    for command in [pipeline.importer().start(), *(pipeline.command(*words).start() for words in chosen)]:
        pipeline.finish(command)
    return ", ".join(["import", *(words[0] for words in chosen)])


class Kind(NamedTuple):
    strike: Callable
    paths: tuple = ("kafka", "local")
    copies: int = 1
    """In a seed's deck. A command can be struck at many points, and costs little."""


_CONSUMER_POINTS = ("polled", "validated", "inserted", "folded", "written", "committed", "exported")
KINDS = {
    "kill-emitter": Kind(kill_emitter),
    "kill-shipper": Kind(kill_shipper, ("kafka",)),
    **{f"kill-consumer-{point}": Kind(partial(kill_consumer_at, point)) for point in _CONSUMER_POINTS},
    "kill-consumer-writing": Kind(kill_consumer),
    "kill-broker": Kind(partial(kill_server, "kafka"), ("kafka",)),
    "freeze-broker": Kind(partial(freeze_server, "kafka"), ("kafka",)),
    "kill-clickhouse": Kind(partial(kill_server, "clickhouse"), ("kafka",)),
    "freeze-clickhouse": Kind(partial(freeze_server, "clickhouse"), ("kafka",)),
    "jaeger-down": Kind(jaeger_down),
    "jaeger-400": Kind(partial(jaeger_answers, [400])),
    "jaeger-429": Kind(partial(jaeger_answers, [429])),
    "jaeger-redirect": Kind(partial(jaeger_answers, [302, 307])),
    "consumer-joins": Kind(consumer_joins, ("kafka",)),
    "consumer-leaves": Kind(consumer_leaves, ("kafka",)),
    "fork": Kind(fork),
    "torn-line": Kind(torn_line),
    "idle-writer": Kind(idle_writer),
    "log-cap": Kind(log_cap),
    "full-disk": Kind(full_disk),
    "kill-import": Kind(kill_import, ("local",)),
    "many-commands": Kind(many_commands, ("local",)),
    "kill-in-migration": Kind(partial(kill_during, "migration"), ("embedded",), 6),
    **{
        f"kill-in-{name}": Kind(partial(kill_during, name), ("embedded", "server"), 6)
        for name in ("import", "forget", "prune", "rebuild")
    },
    **{f"full-disk-in-{name}": Kind(partial(full_disk_during, name), ("embedded",), 6) for name in JOBS},
}
