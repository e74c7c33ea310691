"""Write a collector: a function from a scheduler's own records to events. See docs/collectors/plugins.md.

    def read(sources, context):
        for source in sources:
            for row in source.rows(["job", "started"]):
                try:
                    time = context.time(row.value["started"])
                except ValueError as error:
                    yield context.reject(row, str(error))
                else:
                    yield context.event(row, id=row.value["job"], state="running", time=time)

    COLLECTOR = Collector(name="mine", summary="Our scheduler's table", read=read)

Name it in the entry-point group `lifecycle.collectors`, and `lifecycle import mine FILE` exists.
In a test: `list(COLLECTOR.collect("jobs.csv", context=COLLECTOR.context(tz="UTC")))`.
"""

from lifecycle._collect.collector import Collector, Option, Watcher
from lifecycle._collect.context import Context
from lifecycle._collect.records import Record, Refused, SourceDown
from lifecycle._collect.source import Source
from lifecycle._collect.tables import column_key
from lifecycle._wire.rejects import Reject

__all__ = [
    "Collector",
    "Context",
    "Option",
    "Record",
    "Refused",
    "Reject",
    "Source",
    "SourceDown",
    "Watcher",
    "column_key",
]
