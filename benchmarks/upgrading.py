"""The upgrade of an embedded store that the first release filled: once undisturbed, and once with faults.

The second runs on a tmpfs that has only the free space which docs/operations.md asks for. Each of its commands is
killed, or finds its disk filled, later than the one before, until one gets through.
"""

import contextlib
import itertools
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait

from benchmarks.importing import released_import
from benchmarks.measuring import LIFECYCLE, Result, at_most, environment, run, say
from tests.chaos.disk import fill, small_disk

_FREE_SHARE, _LEAST_FREE_MIB = 1.5, 50
_STATUS = [*LIFECYCLE, "status"]
_CONTENTS = """
SELECT
    (SELECT (count(), sum(cityHash64(line))) FROM events) AS events,
    (SELECT (count(), sum(cityHash64(id, attempt, pool, host, slots, outcome, start_time, end_time))) FROM attempts) AS attempts,
    (SELECT (count(), sum(cityHash64(id, attempt, position, stage, start_time, end_time))) FROM stages) AS stages
"""  # noqa: E501


def measure(lab):
    _, original, _ = released_import(lab)
    expected = _contents(lab.released, original)
    size_mib = _size_mib(original)

    home = shutil.copytree(original, lab.new_folder() / "home", symlinks=True)
    peak_mib = size_mib
    with ThreadPoolExecutor(1) as runner:
        running = runner.submit(run, _STATUS, home=home)
        while not wait([running], 0.1).done:
            peak_mib = max(peak_mib, _size_mib(home))
    clean = running.result()
    _require(expected, home)
    jobs = f"{lab.scaled(1_000_000):,} jobs"
    yield Result(f"The upgrade of the first release's store of {jobs}", f"{clean.seconds:.0f} s")
    what = "The free space that it takes, against that store's size"
    yield at_most(what, peak_mib - size_mib, size_mib, _FREE_SHARE, "{:,.0f} MiB")

    disk = lab.new_folder()
    with small_disk(disk, f"{size_mib + max(size_mib * _FREE_SHARE, _LEAST_FREE_MIB):.0f}m") as mounted:
        if not mounted:
            yield Result("The same with faults", "not run: it needs the right to mount a tmpfs")
            return
        home = shutil.copytree(original, disk / "home", symlinks=True)
        faults = next(n for n in itertools.count() if _gets_through(home, 1 + clean.seconds * 0.005 * 1.4**n, n % 2))
        _require(expected, home)
    yield Result("Kills and full disks in one upgrade, after which all rows were as before", str(faults))


def _gets_through(home, fault_after_s, fills_disk):
    ballast = home.with_name("ballast")
    with subprocess.Popen(_STATUS, env=environment(home=home), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as it:
        try:
            said = it.communicate(timeout=fault_after_s)[1]
        except subprocess.TimeoutExpired:
            say(f"{'a full disk' if fills_disk else 'kill -9'} after {fault_after_s:.1f} s")
            if not fills_disk:
                it.kill()
                return False
            fill(ballast)
            said = it.communicate()[1]
            ballast.unlink()
            if b"Traceback" in said or (it.returncode and b"full" not in said):
                raise RuntimeError(f"the upgrade did not name the full disk: {said.decode()}") from None
            return False
    if it.returncode or b"full" in said:
        raise RuntimeError(f"the upgrade failed with no fault: {said.decode()}")
    return True


def _contents(command, home):
    return run([*command, "sql", _CONTENTS, "--format", "json"], home=home).output.split()


def _require(expected, home):
    if (found := _contents(LIFECYCLE, home)) != expected:
        raise RuntimeError(f"the upgraded store holds {found}, and held {expected}")


def _size_mib(folder):
    """A file with several names counts once, since ClickHouse links the parts that it rewrites."""
    blocks = {}
    with contextlib.suppress(FileNotFoundError):
        for path in folder.rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                status = path.lstat()
                blocks[status.st_ino] = status.st_blocks
    return sum(blocks.values()) * 512 / 2**20
