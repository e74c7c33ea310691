"""From an emit's return to its job's row in `attempts`, at 1,000 events a second."""

import subprocess
import sys
import time

from benchmarks.measuring import LIFECYCLE, Result, environment

RATE = 1000


def measure(lab):
    settings = lab.settings() | {"kafka": lab.kafka.bootstrap, "topic": "freshness", "home": lab.new_folder()}
    store, env = lab.store(settings), environment(**settings)
    count = RATE * max(5, lab.scaled(60))
    consumer = subprocess.Popen([*LIFECYCLE, "consume"], env=env, stderr=subprocess.DEVNULL)
    try:
        subprocess.run([*LIFECYCLE, "emit", "requested", "first", "--kind", "worker"], env=env, check=True)
        deadline = time.monotonic() + 60 + 2 * count / RATE
        while not store.value("SELECT count() FROM attempts") and time.monotonic() < deadline:
            time.sleep(0.1)
        with subprocess.Popen([sys.executable, "-m", __name__, str(count)], env=env):
            delays_s = _watch(store, count, deadline)
    finally:
        consumer.terminate()
        consumer.wait()
    p99_s = sorted(delays_s)[count * 99 // 100]
    yield Result("Emit to visible in SQL at 1,000 events/s, p99", f"{p99_s:.2f} s", target="≤ 2 s", holds=p99_s <= 2)


def _watch(store, count, deadline):
    """Each delay includes up to 0.1 s until our next look, and that query's own time."""
    delays_s, first_unseen = {}, 0
    sql = "SELECT id, start_time FROM attempts WHERE kind = 'job' AND id >= {id:String}"
    while first_unseen < count:
        if time.monotonic() > deadline:
            raise RuntimeError(f"only {len(delays_s):,} of {count:,} events arrived")
        rows = store.query(sql, {"id": f"{first_unseen:09}"}).rows
        now = time.time()
        for row in rows:
            delays_s.setdefault(int(row["id"]), now - row["start_time"].timestamp())
        while first_unseen in delays_s:
            first_unseen += 1
        time.sleep(0.1)
    return delays_s.values()


if __name__ == "__main__":
    from lifecycle import Tracer

    tracer, started = Tracer("ci", strict=True), time.monotonic()
    for number in range(int(sys.argv[1])):
        time.sleep(max(0, started + number / RATE - time.monotonic()))
        tracer.job(f"{number:09}", pool="linux").queued()
