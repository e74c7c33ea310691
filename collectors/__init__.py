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

from lifecycle._rejects import Reject

from ._collector import Collector, Option, Watcher
from ._context import Context
from ._records import Record, Refused, SourceDown
from ._source import Source
from ._tables import column_key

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
