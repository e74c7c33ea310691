"""Write a collector: a function from a scheduler's own records to events. See docs/collectors/plugins.md.

    def read(sources, context):
        def convert(row):
            time = context.time(row.value["started"])  # a ValueError makes the row a reject
            yield context.event(row, id=row.value["job"], state="running", time=time)

        for source in sources:
            yield from context.convert(source.rows(["job", "started"]), convert)

    COLLECTOR = Collector(name="mine", summary="Our scheduler's table", read=read)

Name it in the entry-point group `lifecycle.collectors`, and `lifecycle import mine FILE` exists.
In a test: `list(COLLECTOR.collect("jobs.csv", context=COLLECTOR.context(tz="UTC")))`.
"""

from lifecycle._base.errors import LifecycleError, UsageError
from lifecycle._base.option import Option
from lifecycle._base.text import count, parse_duration_s, rfc3339
from lifecycle._base.vocabulary import ENDS, MAX_SKEW, STATES
from lifecycle._collect.attempts import AttemptNumbers, KnownAttempt
from lifecycle._collect.collector import SINCE, Collector, Watcher
from lifecycle._collect.context import Context, Items
from lifecycle._collect.contract import check_collector
from lifecycle._collect.extent import Extent
from lifecycle._collect.http import Http, RequestFailed, items_of, token_for
from lifecycle._collect.logs import GrowingLog, growing_logs, with_stored_attempts
from lifecycle._collect.records import TIME_UNKNOWN, Record, Refused, SourceDown
from lifecycle._collect.shapes import Shape
from lifecycle._collect.source import Source
from lifecycle._collect.tables import column_key, split_cells
from lifecycle._collect.times import find_zone
from lifecycle._wire.rejects import Reject
from lifecycle._wire.rejects import from_line as read_event_line

__all__ = [
    "ENDS",
    "MAX_SKEW",
    "SINCE",
    "STATES",
    "TIME_UNKNOWN",
    "AttemptNumbers",
    "Collector",
    "Context",
    "Extent",
    "GrowingLog",
    "Http",
    "Items",
    "KnownAttempt",
    "LifecycleError",
    "Option",
    "Record",
    "Refused",
    "Reject",
    "RequestFailed",
    "Shape",
    "Source",
    "SourceDown",
    "UsageError",
    "Watcher",
    "check_collector",
    "column_key",
    "count",
    "find_zone",
    "growing_logs",
    "items_of",
    "parse_duration_s",
    "read_event_line",
    "rfc3339",
    "split_cells",
    "token_for",
    "with_stored_attempts",
]
