"""Real servers as processes on loopback, for tests, the chaos harness and benchmarks.

    with Kafka(folder) as kafka:
        kafka.kill()
        kafka.start()  # the same ports and data

`python -m tests.servers` fetches and builds them ahead of time.
"""

from .cache import MissingTool
from .clickhouse import ClickHouse, OldClickHouse
from .jaeger import Jaeger
from .kafka import Kafka

__all__ = ["ClickHouse", "Jaeger", "Kafka", "MissingTool", "OldClickHouse"]
