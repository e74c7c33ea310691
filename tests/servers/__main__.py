"""Fetch Kafka and build Jaeger ahead of the tests, so that no test's time limit has to cover that."""

import sys

from .cache import MissingTool, in_ci
from .jaeger import fetch_jaeger
from .kafka import fetch_kafka


def main():
    status = 0
    for name, fetch in (("Kafka", fetch_kafka), ("Jaeger", fetch_jaeger)):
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
