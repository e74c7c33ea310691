"""`lifecycle summary`."""

from __future__ import annotations

from pathlib import Path

import click

from lifecycle._ask.summary import OPTIONS
from lifecycle._base.message import Caveat
from lifecycle._base.values import as_texts
from lifecycle._present.output import print_notes
from lifecycle._present.summary import FORMATS, as_text, sentence
from lifecycle._present.wording import flag
from lifecycle._questions import Questions

from .filters import filter_flags
from .options import current_settings, say, settings_options

_BY_SUFFIX = {".md": "markdown", ".markdown": "markdown", ".json": "json"}


@click.option(
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Write it to this file: as one HTML page, unless the name ends in .md or .json",
)
@click.option("--format", "format_", type=click.Choice(FORMATS), help="By default as --output says, else markdown")
@filter_flags
@settings_options
def _summary(output: Path | None, format_: str | None, **given: object) -> None:
    """Sum up a period beside the one before: load, waits, usage, failures, regressions and incidents.

    \b
    lifecycle summary --since 2026-03-01 --until 2026-04-01 --output march.html

    By default the period is the last whole month of the records.
    """
    output = None if str(output) == "-" else output
    if output and not output.parent.is_dir():
        raise click.BadParameter(f"there is no folder {output.parent}", param_hint="--output")
    format_ = format_ or (_BY_SUFFIX.get(output.suffix.lower(), "html") if output else "markdown")
    summary = Questions(current_settings()).summary(as_texts(given), over_time=format_ != "markdown")
    if output is None:
        click.echo(as_text(summary, format_), nl=False)
        return
    output.write_text(as_text(summary, format_), encoding="utf-8")
    say(f"Wrote {output}. {sentence(summary)}")
    print_notes([note for note in summary.notes if isinstance(note, Caveat) or not summary.sections])


for option in reversed(OPTIONS):
    click.option(flag(option.key), option.key, help=option.help, metavar=option.metavar)(_summary)
summary_command = click.command("summary")(_summary)
