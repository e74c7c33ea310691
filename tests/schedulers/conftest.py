import json
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from .cluster import running_cluster
from .processes import background


@pytest.fixture(scope="session", autouse=True)
def _started_by_run():
    if "LIFECYCLE_TEST_CYLC" not in os.environ:
        pytest.skip("run these with `make test-schedulers`")


@pytest.fixture(scope="session")
def _cluster():
    # pytest's own folders are too deep for the path of a socket.
    folder = Path(tempfile.mkdtemp(prefix="slurm-"))
    folder.chmod(0o755)
    with running_cluster(folder) as cluster:
        yield cluster
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def slurm(_cluster, tmp_path):
    """The cluster, with an empty queue. A test that fails shows the last lines of every log."""
    yield _cluster
    for log in [*_cluster.folder.glob("slurm[cd]*.log"), *tmp_path.glob("*.log")]:
        print(f"--- {log.name}", *log.read_text(errors="replace").splitlines()[-25:], sep="\n")
    _cluster.reset()


@pytest.fixture
def start(slurm, home, tmp_path):
    """Starts a `lifecycle` command that can reach the cluster, and stops it after the test."""
    with ExitStack() as processes:

        def start(*arguments):
            log = tmp_path / f"{'-'.join(arguments[:2]).replace('/', '_')}.log"
            command = [sys.executable, "-m", "lifecycle", *map(str, arguments)]
            return processes.enter_context(background(command, log, slurm.env | {"LIFECYCLE_HOME": str(home)}))

        yield start


@pytest.fixture
def ask(cli):
    """The JSON that a `lifecycle` command prints."""
    return lambda *arguments: json.loads(cli(*arguments, "--format", "json").stdout)
