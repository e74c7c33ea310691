"""The filters that every report takes, as options of a command."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

from lifecycle._ask.reports import FILTER_KEYS, parse_filters

_OPTIONS = {
    "system": ("NAME", "Only this system"),
    "pool": ("NAME", "Only this pool"),
    "name": ("NAME", "Only what has this name"),
    "group_id": ("ID", "Only this push, suite or workflow"),
    "attr": ("KEY=VALUE", "Only what has this in its attrs; may be repeated"),
    "since": ("TIME", "Start of the period: a time (UTC unless it has an offset), or 7d for seven days ago"),
    "until": ("TIME", "End of the period"),
}


def filter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --system, --pool, --name, --group-id, --attr, --since and --until. The command gets them as `filters`."""

    @functools.wraps(command)
    def with_filters(*arguments: Any, **values: Any) -> Any:
        texts = {key: values.pop(key) for key in FILTER_KEYS}
        for key, given in texts.items():
            if key != "attr" and len(set(given)) > 1:
                raise click.UsageError(f"--{key.replace('_', '-')} takes one value, and was given {len(given)}")
        return command(*arguments, filters=parse_filters(texts), **values)

    for key, (metavar, text) in reversed(_OPTIONS.items()):
        click.option(f"--{key.replace('_', '-')}", metavar=metavar, help=text, multiple=True)(with_filters)
    return with_filters
