"""One server of each kind for each process of a test run. A test that stops a server starts one of its own."""

import contextlib
import os

import pytest

from . import ClickHouse, Jaeger, Kafka, MissingTool, OldClickHouse
from .cache import in_ci


@contextlib.contextmanager
def skip_without_tools():
    """Skip the test where Java, Maven or Go is missing. In CI, fail it."""
    try:
        yield
    except MissingTool as missing:
        (pytest.fail if in_ci() else pytest.skip)(str(missing))


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """Has both listeners. Give each test a topic of its own."""
    with skip_without_tools(), Kafka(tmp_path_factory.mktemp("kafka"), secure=True) as server:
        yield server


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    """Give each test a database of its own. LIFECYCLE_TEST_ENGINE=25.8 or 26.3 chooses an old engine."""
    folder, version = tmp_path_factory.mktemp("clickhouse"), os.environ.get("LIFECYCLE_TEST_ENGINE")
    with OldClickHouse(folder, version) if version else ClickHouse(folder) as server:
        yield server


@pytest.fixture(scope="session")
def jaeger(tmp_path_factory):
    """Give each test a system of its own, since trace IDs are computed from the system and the id."""
    with skip_without_tools(), Jaeger(tmp_path_factory.mktemp("jaeger")) as server:
        yield server
