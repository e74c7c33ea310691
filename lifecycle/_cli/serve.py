"""`lifecycle serve`."""

from __future__ import annotations

import os

import click

from lifecycle._base.text import parse_zone
from lifecycle._serve.config import Config
from lifecycle._serve.run import serve

from .options import DURATION_S, current_settings, log_to_stderr, prune_option, settings_options, stop_on_signals


@click.command("serve")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="By default 127.0.0.1; others need a token")
@click.option("--port", type=click.IntRange(0, 65535), default=8450, metavar="N", help="By default 8450; 0 picks one")
@click.option(
    "--jaeger-url",
    envvar="LIFECYCLE_JAEGER_URL",
    default="",
    metavar="URL",
    help="Where browsers find Jaeger, for links to traces [LIFECYCLE_JAEGER_URL]",
)
@click.option(
    "--base-path",
    envvar="LIFECYCLE_BASE_PATH",
    default="",
    metavar="PATH",
    help="The path under which a proxy serves it, such as /lifecycle [LIFECYCLE_BASE_PATH]",
)
@click.option("--tz", default="UTC", metavar="ZONE", help="The pages' time zone, such as Europe/Oslo; by default UTC")
@click.option("--no-export", is_flag=True, help="Send no spans: where a consumer does")
@click.option("--consume", is_flag=True, help="Also fold the events of Kafka, as `consume` does")
@click.option(
    "--query-timeout",
    type=DURATION_S,
    default="30s",
    help="The longest that a request's queries may take together; by default 30s",
)
@click.option("--github-system", default="github", metavar="NAME", help="The system of its webhooks; by default github")
@click.option("--gitlab-system", default="gitlab", metavar="NAME", help="The system of its webhooks; by default gitlab")
@prune_option
@settings_options
def serve_command(
    host: str,
    port: int,
    jaeger_url: str,
    base_path: str,
    tz: str,
    no_export: bool,
    consume: bool,
    query_timeout: float,
    github_system: str,
    gitlab_system: str,
    prune_age_s: float | None,
) -> None:
    """Serve the pages, the HTTP API and metrics, fold the local log, and send the spans of ended attempts.

    \b
    Secrets come from the environment, where other users cannot read them:
      LIFECYCLE_TOKEN          guards every page and route but /healthz and the webhooks
      LIFECYCLE_GITHUB_SECRET  turns on POST /v1/github
      LIFECYCLE_GITLAB_SECRET  turns on POST /v1/gitlab
    """
    try:
        zone = parse_zone(tz)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--tz") from None
    config = Config(
        settings=current_settings(),
        host=host.strip("[]"),
        port=port,
        token=os.environ.get("LIFECYCLE_TOKEN", "").strip(),
        github_secret=os.environ.get("LIFECYCLE_GITHUB_SECRET", "").strip(),
        github_system=github_system,
        gitlab_secret=os.environ.get("LIFECYCLE_GITLAB_SECRET", "").strip(),
        gitlab_system=gitlab_system,
        jaeger_url=jaeger_url.rstrip("/"),
        base_path=base_path.rstrip("/"),
        tz=zone,
        query_timeout_s=query_timeout,
        export=not no_export,
        consume=consume,
        prune_age_s=prune_age_s,
    )
    log_to_stderr()
    serve(config, stop_on_signals())
