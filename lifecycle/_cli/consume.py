"""`consume`."""

from __future__ import annotations

import contextlib
import threading

import click

from lifecycle._base.text import count
from lifecycle._cli.daemon import exit_if_stuck
from lifecycle._pipeline.consumer import Consumer
from lifecycle._pipeline.metrics import serve_metrics
from lifecycle._pipeline.retention import prune_older, pruning_on_schedule
from lifecycle._pipeline.spans import Exporter, export_configured
from lifecycle._store import open_store

from .options import (
    current_settings,
    expect_batches,
    log_to_stderr,
    prune_option,
    say,
    settings_options,
    stop_on_signals,
)
from .progress import progress


@click.command("consume")
@click.option("--once", is_flag=True, help="Stop after catching up")
@click.option("--no-export", is_flag=True, help="Send no spans: for every consumer but one")
@click.option("--metrics", metavar="[HOST:]PORT", help="Serve its lag and counts to Prometheus; on loopback by default")
@prune_option
@settings_options
def consume_command(once: bool, no_export: bool, metrics: str | None, prune_age_s: float | None) -> None:
    """Fold the events of Kafka and of the local log into the store, and send the spans of ended attempts.

    Spans go where OTEL_EXPORTER_OTLP_ENDPOINT says, if it is set. SIGTERM gives the batch in hand 8 s to finish.
    """
    settings, stop = current_settings(), stop_on_signals()
    exit_if_stuck(stop)
    log_to_stderr()
    expect_batches()
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(open_store(settings, catch_up=False))
        exporter = Exporter(store, settings) if export_configured() and not no_export else None
        advance = stack.enter_context(progress("Consuming", "events")) if once else lambda _: None
        consumer = stack.enter_context(contextlib.closing(Consumer(store, settings, advance)))
        if metrics is not None:
            serve_metrics(metrics, consumer, exporter)
        if once:
            consumer.catch_up(stop)
            if exporter is not None:
                exporter.flush(stop)
            if prune_age_s and not stop.is_set():
                prune_older(store, prune_age_s)
        else:
            say(f"Consuming {consumer.source.name if consumer.source else 'the local log'} into {store.name}")
            if exporter is not None:
                exporting = threading.Thread(target=exporter.run, args=(stop,), daemon=True)
                exporting.start()
                stack.callback(exporting.join, 5)
            if prune_age_s:
                stack.enter_context(pruning_on_schedule(store, settings, prune_age_s))
            consumer.run(stop)
    spans = f", and sent the spans of {count(exporter.sent, 'attempt')}" if exporter else ""
    say(f"Stored {count(consumer.events, 'event')} and {count(consumer.rejects, 'reject')}{spans}")
    if consumer.rejects:
        say("To see the rejects: lifecycle report quality")
        raise click.exceptions.Exit(1 if once else 0)
