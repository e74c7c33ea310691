"""`import` and `watch`. Each installed collector is a subcommand, built from what it declares."""

from __future__ import annotations

import inspect
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any

import click

from lifecycle._base.errors import UsageError
from lifecycle._base.text import duration, parse_time
from lifecycle._base.vocabulary import EARLIEST, LATEST
from lifecycle._collect import registry as _registry
from lifecycle._collect.importing import Importer
from lifecycle._collect.periods import Period, Size, now
from lifecycle._collect.times import DATE_ORDERS, find_zone
from lifecycle._collect.watching import Watch
from lifecycle.collectors import Collector, Context, Option
from lifecycle.events import InvalidEvent, parse_event

from .allocators import give_memory_back
from .options import (
    DURATION_S,
    _Parsed,
    current_settings,
    expect_batches,
    given_settings,
    say,
    settings_options,
    stop_on_signals,
)
from .progress import progress

_OWN = "own_"  # begins the names of a collector's options, which so cannot clash with the command's


def _system(text: str) -> str:
    try:
        return parse_event({"system": text, "id": "0", "note": "0", "time": "2000-01-01T00:00:00Z"}).system
    except InvalidEvent as error:
        raise ValueError(str(error)) from None


def _encoding(text: str) -> str:
    try:
        b"\xff\xfe".decode(text, "replace")
    except (LookupError, ValueError):
        raise ValueError(f"{text!r} is not an encoding such as utf-8, cp1251 or shift_jis") from None
    return text


def _typed_time(flag: str, text: str, zone: tzinfo | None) -> datetime | None:
    """With no offset it is in the zone of the file's own times."""
    try:
        time = parse_time(text, now()) if text.strip() else None
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None
    if time and re.fullmatch(r"\d{4}-?\d\d-?\d\d([Tt ][\d:.]+)?", text.strip()):
        time = time.replace(tzinfo=zone or find_zone(None)).astimezone(UTC)
    if time and not EARLIEST <= time < LATEST:
        raise UsageError(f"{flag}: {text!r} lies outside the years 1971 to 2099")
    return time


def _covers(text: str, zone: tzinfo | None) -> Period:
    if text.count("..") != 1:
        raise UsageError(f"--covers: {text!r} is not FROM..TO, such as 2026-03-01..2026-03-08; either may be left out")
    since, until = (_typed_time("--covers", part, zone) for part in text.split(".."))
    until = until and min(until, now())
    if since and since >= (until or now()):
        raise UsageError(f"--covers: {text!r} must begin before it ends, and before now")
    return Period(since, until)


def _sizes(texts: Sequence[str], zone: tzinfo | None) -> dict[str, list[Size]]:
    sizes: dict[str, list[Size]] = {}
    for text in texts:
        if not (match := re.fullmatch(r"([^\0]{1,1024})=([0-9]{1,9})(?:@([^=]+))?", text)):
            raise UsageError(f"--slots: {text!r} is not POOL=N or POOL=N@TIME, such as batch=512 or gpu=8@2026-03-02")
        sizes.setdefault(match[1], []).append(Size(int(match[2]), _typed_time("--slots", match[3] or "", zone)))
    return sizes


def _context_parameters() -> list[click.Parameter]:
    return [
        click.Option(["--system"], type=_Parsed("name", _system), help="The system's name, by default the format's"),
        click.Option(
            ["--tz"], type=_Parsed("zone", find_zone), help="Zone of times with no offset, by default the local one"
        ),
        click.Option(["--date-order"], type=click.Choice(DATE_ORDERS), help="How to read a date such as 01/02/2026"),
    ]


def _import_parameters() -> list[click.Parameter]:
    return [
        *_context_parameters(),
        click.Option(
            ["--slots"],
            metavar="POOL=N[@TIME]",
            multiple=True,
            help="A pool's size in this period, or from TIME on, so that `why` can answer; may be repeated",
        ),
        click.Option(
            ["--covers"], metavar="FROM..TO", help="The period of which these are all the jobs; an end may be left out"
        ),
        click.Option(["--encoding"], type=_Parsed("name", _encoding), help="Such as cp1251, if it is not UTF-8 or -16"),
        click.Option(["--dry-run"], is_flag=True, help="Read and sum up, but store nothing"),
        click.Argument(["files"], nargs=-1, metavar="[FILE]..."),
    ]


def _parameter(option: Option, *, hidden: bool = False) -> click.Parameter:
    """Gives the text as typed, and None or () if there is none."""
    name = _OWN + option.key
    if option.positional:
        metavar = (option.metavar or option.key.upper()) + "..." * option.multiple
        metavar = metavar if option.required else f"[{metavar}]"
        return click.Argument([name], nargs=-1 if option.multiple else 1, required=False, metavar=metavar)
    notes = [f"[{option.env}]"] if option.env else []
    notes += (
        [f"[default: {option.default}]"] if option.default and isinstance(option.default, str | int | float) else []
    )
    return click.Option(
        [f"--{option.name}", name],
        help=" ".join([option.help, *notes, *["[required]"] * option.required]),
        metavar=option.metavar or (f"[{'|'.join(option.choices)}]" if option.choices else None),
        is_flag=option.flag,
        multiple=option.multiple,
        envvar=None if hidden else option.env,
        hidden=hidden,
    )


def _is_given(value: object) -> bool:
    return value is not None and value is not False and value != ()


def _value(option: Option, typed: Any) -> Any:
    label = (option.metavar or option.key.upper()) if option.positional else f"--{option.name}"
    if not _is_given(typed):
        if option.required:
            raise UsageError(f"{label} is missing: {option.help}")
        return option._unset
    if option.flag:
        return True
    texts = typed if option.multiple else [typed]
    try:
        if wrong := [text for text in texts if option.choices and text not in option.choices]:
            raise ValueError(f"{wrong[0]!r} is not one of {', '.join(option.choices)}")
        values = tuple(map(option.parse, texts))
    except ValueError as error:
        raise UsageError(f"{label}: {error}") from None
    return values if option.multiple else values[0]


def _context(collector: Collector, options: Sequence[Option], given: Mapping[str, Any]) -> Context:
    context = collector.context(system=given["system"], tz=given["tz"], date_order=given["date_order"])
    context.options = {**context.options, **{o.key: _value(o, given.get(_OWN + o.key)) for o in options}}
    return context


def _nothing_piped() -> bool:
    return sys.stdin is None or sys.stdin.isatty()


def _import(given: Mapping[str, Any], candidates: Mapping[str, Collector], fallback: Collector | None) -> None:
    if not given["files"] and _nothing_piped():
        raise click.UsageError("Name a FILE, or pipe the records in.")
    expect_batches()
    give_memory_back()
    collectors = {**candidates, **({fallback.name: fallback} if fallback else {})}
    slots = _sizes(given["slots"], given["tz"])
    covers = None if given["covers"] is None else _covers(given["covers"], given["tz"])
    by_format, refusals = _registry.sort_out(given["files"] or ["-"], candidates, fallback, given["encoding"])
    contexts = {name: _context(collectors[name], collectors[name].options, given) for name in by_format}
    used = {_OWN + option.key for name in by_format for option in collectors[name].options}
    for name, value in given.items():
        if by_format and name.startswith(_OWN) and name not in used and _is_given(value):
            raise UsageError(f"--{name.removeprefix(_OWN).replace('_', '-')} is no option of {' or '.join(by_format)}")
    with Importer(
        current_settings(), dry_run=given["dry_run"], slots=slots, covers=covers, files_missing=bool(refusals)
    ) as importer:
        for name, sources in by_format.items():
            with progress(f"Importing {name}", "events") as advance:
                summary = importer.run(collectors[name], contexts[name], sources, advance)
            for line in summary.lines(importer.destination):
                say(line)
    _conclude(importer, refusals)


def _conclude(importer: Importer, refusals: Sequence[tuple[str, str]]) -> None:
    for name, reason in refusals:
        say(f"Refused {name}: {reason}")
    unmatched = importer.unmatched_pools() if any(summary.events for summary in importer.summaries) else []
    for pool in unmatched:
        say(f"--slots {pool}=... was not applied: no event names that pool")
    commands = [command for summary in importer.summaries if (command := summary.next_command())]
    if commands and importer.destination:
        home = given_settings().get("home")
        when = ", once `lifecycle consume` has caught up" if current_settings().kafka else ""
        say(f"Next{when}: {commands[0]}{f' --home {shlex.quote(home)}' if home else ''}")
    if refusals or unmatched or not all(summary.succeeded for summary in importer.summaries):
        raise click.exceptions.Exit(1)


def _command(name: str, text: str, parameters: list[click.Parameter], run: Callable[..., None]) -> click.Command:
    # \b keeps click from joining a paragraph's lines.
    paragraphs = [
        f"\b\n{part}" if "\n" in part or part.startswith(" ") else part for part in text.strip().split("\n\n")
    ]
    return settings_options(click.Command(name, params=parameters, callback=run, help="\n\n".join(paragraphs)))


def _import_format(collector: Collector) -> click.Command:
    limits = "".join(f"\n  - {limit}" for limit in collector.cannot_show)
    parts = [f"{collector.summary}.", inspect.cleandoc(collector.help), limits and f"Cannot show:{limits}"]
    parameters = [*map(_parameter, collector.options), *_import_parameters()]
    return _command(
        collector.name, "\n\n".join(filter(None, parts)), parameters, lambda **given: _import(given, {}, collector)
    )


def _import_any() -> click.Command:
    """Takes the options of every format, and gives each to the formats that have it."""
    collectors, broken = _registry.load_all()
    options = {option.key: option for collector in collectors.values() for option in collector.options}

    def run(**given: Any) -> None:
        for fault in broken.values():
            say(f"Warning: {fault}")
        # What is not recognised goes to the one format, if there is one, that has the options given.
        keys = {key for key in options if _is_given(given[_OWN + key])}
        fitting = [each for each in collectors.values() if keys and keys <= {option.key for option in each.options}]
        _import(given, collectors, fitting[0] if len(fitting) == 1 else None)

    own = [_parameter(option, hidden=True) for option in options.values()]
    return _command("import", inspect.cleandoc(import_command.help or ""), [*_import_parameters(), *own], run)


def _watch_system(collector: Collector) -> click.Command:
    watcher = collector.watch
    if watcher is None:
        raise UsageError(f"{collector.name} cannot be watched; use `lifecycle import {collector.name}`")

    def run(interval: float, once: bool, **given: Any) -> None:
        if not 0 < interval <= 86400 * 365:
            raise UsageError("--interval must be more than 0, and at most a year")
        context = _context(collector, watcher.options, given)
        watch = Watch(collector, context, current_settings(), interval_s=interval, stop=stop_on_signals(), say=say)
        if not once:
            say(f"Watching {collector.name} every {duration(interval)}, as the system {context.system}. Ctrl-C stops.")
        watch.run(once=once)
        if once and watch.rejects:
            raise click.exceptions.Exit(1)

    every = f"Time between polls [default: {duration(watcher.interval_s)}]"
    parameters = [
        *map(_parameter, watcher.options),
        *_context_parameters(),
        click.Option(["--interval"], type=DURATION_S, default=watcher.interval_s, help=every),
        click.Option(["--once"], is_flag=True, help="Poll once and stop. From cron, give its period as --interval too"),
    ]
    return _command(collector.name, f"{watcher.summary}.\n\n{inspect.cleandoc(watcher.help)}", parameters, run)


class _Collectors(click.Group):
    """Loads only the collector that is named."""

    def __init__(self, *arguments: Any, title: str, build: Callable[[Collector], click.Command], **more: Any) -> None:
        super().__init__(*arguments, **more)
        self._title, self._build = title, build

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _registry.names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self._build(_registry.load(cmd_name)) if cmd_name in _registry.names() else None

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        collectors, broken = _registry.load_all()
        described = {name: each.watch if self.name == "watch" else each for name, each in collectors.items()}
        with formatter.section(self._title):
            formatter.write_dl([*((name, each.summary) for name, each in described.items() if each), *broken.items()])
        click.Command.format_options(self, ctx, formatter)


class _Import(_Collectors):
    """The format is optional, so the arguments go whole to the command for a format or to that for any."""

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        position = self._first_argument(args)
        if position is not None and args[position] in _registry.names():
            command = self._build(_registry.load(args[position]))
            rest = args[:position] + args[position + 1 :]
            return command.make_context(f"{info_name} {command.name}", rest, parent, **extra)
        if {"-h", "--help"} & set(args) or (not args and _nothing_piped()):
            return super().make_context(info_name, ["--help"] if args else [], parent, **extra)
        return _import_any().make_context(info_name, args, parent, **extra)

    def _first_argument(self, args: list[str]) -> int | None:
        valued = {flag for p in self.params if isinstance(p, click.Option) and not p.is_flag for flag in p.opts}
        position = 0
        while position < len(args) and args[position].startswith("-") and args[position] not in ("-", "--"):
            position += 2 if args[position] in valued else 1
        return position if position < len(args) else None


import_command = settings_options(
    _Import(
        "import",
        title="Formats",
        build=_import_format,
        params=[parameter for parameter in _import_parameters() if isinstance(parameter, click.Option)],
        subcommand_metavar="[FORMAT] [FILE]...",
        help="""Read a scheduler's own records, once. Importing the same records again changes nothing.

        \b
          lifecycle import jobs.psv run1/ events.jsonl.gz     each file's format is recognised
          lifecycle import slurm --system fox --tz UTC jobs.psv
          lifecycle dump | lifecycle import events --home other

        With no FILE, or with -, it reads standard input. `lifecycle import FORMAT --help` has a format's own options.
        The exit status is 1 if a record was rejected, or a file refused or half understood. The rest is stored.
        """,
    )
)
watch_command = settings_options(
    _Collectors(
        "watch",
        title="Systems",
        build=_watch_system,
        subcommand_metavar="SYSTEM [ARGS]...",
        help="""Follow a scheduler continuously.

        A watcher polls until SIGTERM or Ctrl-C, waits out a source or store that is down, and resumes where it stopped.
        `lifecycle watch SYSTEM --help` has a system's options.
        """,
    )
)
