"""The `lifecycle` command. Each command's module is imported only when it runs, so `emit` starts quickly."""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import logging
import os
import sys
from collections.abc import Iterator
from typing import Any

import click

from lifecycle._base import progress as unasked
from lifecycle._base.errors import LifecycleError, UsageError
from lifecycle._base.text import printable
from lifecycle._present.wording import with_flags

from .options import settings_options
from .progress import progress as show_progress

# Section, then command: its module in this package and its line in `lifecycle --help`.
_COMMANDS = {
    "Start": {"demo": ("demo", "Simulate a fleet, and show the answers")},
    "Record": {
        "emit": ("emit", "Emit one event from a shell"),
        "run": ("emit", "Run a command as a job"),
        "import": ("collect", "Read a scheduler's own records, once"),
        "watch": ("collect", "Follow a scheduler continuously"),
    },
    "Ask": {
        "report": ("report", "Answer a question about many jobs or workers"),
        "summary": ("summary", "Sum up a month on one page, beside the month before"),
        "show": ("show", "Show the timeline of one job or worker"),
        "why": ("why", "Explain why a job waited"),
        "eta": ("eta", "Forecast when a job will start"),
        "what-if": ("what_if", "Replay a pool with another size, boot time or load"),
        "sql": ("sql", "Run a read-only query"),
    },
    "Act": {
        "wait": ("wait", "Block until a job is really gone"),
        "check": ("check", "Exit 1 when a threshold is passed"),
        "close-lost": ("close_lost", "Close attempts whose end was lost"),
    },
    "Keep running": {
        "ship": ("ship", "Send the local log to Kafka"),
        "consume": ("consume", "Fold events into tables and spans"),
        "serve": ("serve", "Serve the pages, the HTTP API and metrics"),
    },
    "Maintain": {
        "status": ("status", "Show backlog, lag, rejects and drops"),
        "export": ("export", "Send spans"),
        "dump": ("maintain", "Write the events as lines"),
        "rebuild": ("maintain", "Fold everything anew"),
        "prune": ("prune", "Remove old history"),
        "forget": ("maintain", "Remove one system"),
    },
}
_MODULES = {name: module for section in _COMMANDS.values() for name, (module, _) in section.items()}


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f".{_MODULES[cmd_name]}", __name__)
        command: click.Command = getattr(module, f"{cmd_name.replace('-', '_')}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), line) for name, (_, line) in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        # The garbage collector would spend a sixth of a short command on the modules, as they load and again at exit.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        with _one_line_errors():
            return super().invoke(ctx)


class _Failure(click.ClickException):
    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__("\n".join(printable(line) for line in message.split("\n")))
        self.exit_code = status  # type: ignore[misc]


@contextlib.contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except LifecycleError as error:
        raise _Failure(with_flags(error.message), 2 if isinstance(error, UsageError) else 1) from None
    except ModuleNotFoundError:
        from .install import install_command

        if (command := install_command()) is None:
            raise
        raise _Failure(f"this command needs the extra [server]. Install it with: {command}") from None
    except BrokenPipeError:
        # The reader has what it wants (`| head`). Without this, the flush at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise click.exceptions.Exit(1) from None
    except OSError as error:
        raise _Failure(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from None


@click.group("lifecycle", cls=_Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="lifecycle-tracer", prog_name="lifecycle")
@settings_options
def main() -> None:
    """Where a job's time went, why it waited, what is really pending, and whether a killed job is really gone."""
    unasked.show = show_progress
    # It logs each failed request, which we report once ourselves.
    logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)
