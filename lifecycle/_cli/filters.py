"""The filters that every report takes, as options of a command."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

from lifecycle._ask.reports import FILTER_KEYS, parse_filters
from lifecycle._base.text import in_zone

_OPTIONS = {
    "system": ("NAME", "Only this system"),
    "pool": ("NAME", "Only this pool"),
    "name": ("NAME", "Only what has this name"),
    "group_id": ("ID", "Only this push, suite or workflow"),
    "attr": ("KEY=VALUE", "Only what has this in its attrs; may be repeated"),
    "since": ("TIME", "Start of the period: a time, or 7d for seven days ago"),
    "until": ("TIME", "End of the period"),
    "tz": ("ZONE", "The zone of days and months, and of times typed and shown, such as Europe/Oslo; by default UTC"),
}


def filter_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add a flag for each filter. The command gets each one's texts, for `Questions`."""
    for key, (metavar, text) in reversed(_OPTIONS.items()):
        click.option(f"--{key.replace('_', '-')}", metavar=metavar, help=text, multiple=True)(command)
    return command


def filter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The same flags. The command gets them as `filters`, and runs in their time zone."""

    @functools.wraps(command)
    def with_filters(*arguments: Any, **values: Any) -> Any:
        texts = {key: values.pop(key) for key in FILTER_KEYS}
        for key, given in texts.items():
            if key != "attr" and len(set(given)) > 1:
                raise click.UsageError(f"--{key.replace('_', '-')} takes one value, and was given {len(given)}")
        filters = parse_filters(texts)
        with in_zone(filters.tz):
            return command(*arguments, filters=filters, **values)

    return filter_flags(with_filters)
