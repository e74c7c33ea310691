"""Fetch Kafka and the old ClickHouse engines and build Jaeger, so that no test's time limit has to cover that."""

import sys
from functools import partial

from .cache import MissingTool, in_ci
from .clickhouse import OLD_ENGINES, fetch_engine
from .jaeger import fetch_jaeger
from .kafka import fetch_kafka


def main():
    status = 0
    engines = [(f"ClickHouse {version}", partial(fetch_engine, version)) for version in OLD_ENGINES]
    for name, fetch in (("Kafka", fetch_kafka), ("Jaeger", fetch_jaeger), *engines):
        print(f"{name} (the first time takes some minutes): ", end="", flush=True)
        try:
            print(fetch())
        except MissingTool as missing:
            print(f"{missing}. " + ("CI must run its tests." if in_ci() else "Its tests will be skipped."))
            status |= in_ci()
        except RuntimeError as error:
            print(error)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
