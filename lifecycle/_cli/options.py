"""Options that several commands share. Needs nothing from the extra [server]."""

from __future__ import annotations

import gc
import logging
import signal
import sys
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

import click

from lifecycle._base.settings import DEFAULT_TOPIC, Settings, load_settings
from lifecycle._base.text import clock, in_zone, parse_duration_s, parse_time, parse_zone, printable

F = TypeVar("F", bound=Callable[..., Any])

_GIVEN = "lifecycle.settings"
_SETTINGS = (
    ("--home", "DIR", "Folder of the local log and the embedded store"),
    ("--kafka", "HOST:PORT", "Kafka's bootstrap servers"),
    ("--topic", "NAME", f"Kafka topic, by default {DEFAULT_TOPIC}"),
    ("--kafka-options", "JSON", "Options for kafka-python, such as TLS and SASL"),
    ("--clickhouse", "URL", "A ClickHouse server instead of the embedded store"),
    ("--log-max-bytes", "N", "Cap of the local log, by default 1 GiB"),
    ("--query-max-bytes", "N", "Cap on the memory of one query, by default 8GiB"),
)


def settings_options(command: F) -> F:
    """Add a flag for each setting. The command reads them with `current_settings()`."""

    def remember(ctx: click.Context, parameter: click.Parameter, value: str | None) -> None:
        if value is not None:
            ctx.meta.setdefault(_GIVEN, {})[parameter.name] = value

    for flag, metavar, text in reversed(_SETTINGS):
        variable = "LIFECYCLE_" + flag[2:].replace("-", "_").upper()
        option = click.option(flag, metavar=metavar, help=f"{text} [{variable}]", callback=remember, expose_value=False)
        command = option(command)
    return command


def given_settings() -> dict[str, str]:
    """The settings given as flags, before or after the command's name."""
    return dict(click.get_current_context().meta.get(_GIVEN, {}))


def current_settings() -> Settings:
    return load_settings(None, **given_settings())


class _Parsed(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise ValueError(f"{text!r} is not KEY=VALUE")
    return key, value


def _age_s(text: str) -> float:
    """With a unit, since a bare 400 would be seconds."""
    if not text.strip()[-1:].isalpha() or not 1 <= (age_s := parse_duration_s(text)) <= parse_duration_s("50y"):
        raise ValueError(f"{text!r} is not an age from 1s to 50y, such as 400d")
    return age_s


TIME = _Parsed("time", lambda text: parse_time(text, datetime.now(UTC)))
DURATION_S = _Parsed("duration", parse_duration_s)
PAIR = _Parsed("key=value", _pair)


def _format_option(*formats: str) -> Callable[[F], F]:
    def check(ctx: click.Context, parameter: click.Parameter, format_: str) -> str:
        if format_ == "parquet" and sys.stdout.isatty():
            raise click.BadParameter("Parquet is not text: send it to a file, with > answer.parquet")
        return format_

    text = "A table for people (the default), or seconds and UTC times for programs"
    choice = click.Choice(["table", "json", "csv", "markdown", *formats])
    return click.option("--format", "format_", type=choice, default="table", callback=check, help=text)


format_option = _format_option()
# For a command whose answer can be one table.
table_format_option = _format_option("parquet")
all_rows_option = click.option("--all-rows", is_flag=True, help="Print all of a long table, which is otherwise cut")
prune_option = click.option(
    "--prune-older-than",
    "prune_age_s",
    type=_Parsed("age", _age_s),
    envvar="LIFECYCLE_PRUNE_OLDER_THAN",
    help="Keep removing older history, as `prune --yes` does: 400d, say [LIFECYCLE_PRUNE_OLDER_THAN]",
)
at_option = click.option("--at", type=TIME, help="Answer as it was then: a time, or 2h for two hours ago")
# For a command that takes no filters. It comes first, since times are read in it.
tz_option = click.option(
    "--tz",
    type=_Parsed("zone", parse_zone),
    default="UTC",
    is_eager=True,
    expose_value=False,
    callback=lambda ctx, _, zone: ctx.with_resource(in_zone(zone)),
    help="The zone of times typed and shown, such as Europe/Oslo; by default UTC",
)


def say(message: str) -> None:
    """One line of progress or summary, on standard error."""
    click.echo(printable(message), err=True)


def stop_on_signals() -> threading.Event:
    """An event that SIGTERM or Ctrl-C sets, for a daemon to finish its batch and stop. A second signal ends it."""
    stop = threading.Event()

    def handle(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # Not set here: the signal may have interrupted `stop.wait()` while that held the event's lock.
        threading.Thread(target=stop.set, daemon=True).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
    return stop


def expect_batches() -> None:
    """A batch is some 100,000 objects with no cycles, which the garbage collector would search again and again."""
    gc.set_threshold(500_000, 1, 1)


def log_to_stderr() -> None:
    """For a daemon: our own log lines, with their time in UTC."""

    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return f"{clock(datetime.now(UTC))} {printable(record.getMessage())}"

    handler = logging.StreamHandler()
    handler.setFormatter(Formatter())
    logger = logging.getLogger("lifecycle")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
