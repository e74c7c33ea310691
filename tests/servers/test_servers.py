import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers.cache import require
from tests.servers.fixtures import skip_without_tools
from tests.servers.process import listens
from tests.support import eventually

OWNER = """
import sys
from tests.servers import ClickHouse
server = ClickHouse(sys.argv[1]).start()
server.freeze()
print(server.port, flush=True)
input()
"""


@pytest.mark.servers
def test_a_server_dies_with_its_owner_even_when_frozen(tmp_path):
    command = [sys.executable, "-c", OWNER, tmp_path]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        port = int(owner.stdout.readline())
        assert listens(port)
        owner.kill()
    eventually(lambda: not listens(port))


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_missing_tool_skips_except_in_ci(monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BaseException, match="Kafka needs `java`") as raised, skip_without_tools():
        require("java", "Kafka")
    assert raised.type is outcome
