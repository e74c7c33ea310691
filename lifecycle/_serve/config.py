"""What the server is told when it starts."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass, field
from datetime import UTC, tzinfo

from lifecycle._base.errors import UsageError
from lifecycle._base.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Config:
    """Raises UsageError for anything that would leave the server open or half working."""

    settings: Settings
    host: str
    port: int
    token: str = field(repr=False)
    github_secret: str = field(repr=False)
    github_system: str
    gitlab_secret: str = field(default="", repr=False)
    gitlab_system: str = "gitlab"
    jaeger_url: str
    query_timeout_s: float
    export: bool
    consume: bool
    prune_age_s: float | None = None
    base_path: str = ""
    tz: tzinfo = UTC

    def __post_init__(self) -> None:
        if not self.token and not is_loopback(self.host):
            raise UsageError(
                f"--host {self.host!r} is not loopback, so it needs a token: "
                "export LIFECYCLE_TOKEN=$(openssl rand -hex 16)"
            )
        if not re.fullmatch(r"[!-~]*", self.token):
            raise UsageError("LIFECYCLE_TOKEN travels in an HTTP header, so it must be ASCII with no spaces")
        if self.jaeger_url and not re.fullmatch(r"https?://[^/@?#\s]+(/[^?#\s]*)?", self.jaeger_url):
            raise UsageError("LIFECYCLE_JAEGER_URL (--jaeger-url) must look like http://host:16686, with no password")
        if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", self.base_path, re.ASCII):
            raise UsageError("LIFECYCLE_BASE_PATH (--base-path) must look like /tools/lifecycle")
        if not 1 <= self.query_timeout_s <= 3600:
            raise UsageError("--query-timeout must be from 1s to 1h")
        for flag, system in (("--github-system", self.github_system), ("--gitlab-system", self.gitlab_system)):
            if not 1 <= len(system) <= 1024:
                raise UsageError(f"{flag} must be a name of 1 to 1,024 characters")
        if self.consume and not self.settings.kafka:
            raise UsageError("--consume reads Kafka: set LIFECYCLE_KAFKA. The local log is folded without it")


def is_loopback(host: str) -> bool:
    """By its spelling alone: what a name resolves to can change."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
