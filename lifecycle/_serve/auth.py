"""Comparing secrets, and the sessions of browsers that have logged in."""

from __future__ import annotations

import contextlib
import hmac
import logging
import os
import secrets
import time
from pathlib import Path

from itsdangerous import BadSignature, TimestampSigner
from starlette.requests import Request

logger = logging.getLogger("lifecycle")

SESSION_S = 7 * 86400


def same_secret(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


class Sessions:
    """A session is a signed cookie. It does not hold the token, outlives a restart, and ends when the token changes.

    Logging out leaves an empty file in the home, named after the session, so that a copy of the cookie is refused too.
    """

    def __init__(self, token: str, home: Path) -> None:
        self._signer = TimestampSigner(token, "lifecycle session", key_derivation="hmac", digest_method="sha256")
        self._folder = home / "logged-out"
        self._ended: set[str] = set()
        # Cookies ignore ports, so two servers on one host need two names.
        self.cookie_name = f"lifecycle_{self._signer.get_signature('cookie name').hex()[:12]}"

    def begin(self) -> str:
        """The value for a new cookie."""
        return self._signer.sign(secrets.token_hex(16)).decode()

    def of(self, request: Request) -> str | None:
        """The id of the request's session, if it has one that has not ended."""
        try:
            session = self._signer.unsign(request.cookies.get(self.cookie_name, ""), SESSION_S).decode()
        except BadSignature:
            return None
        return None if session in self._ended or os.path.exists(self._folder / session) else session

    def end(self, session: str) -> None:
        self._ended.add(session)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / session).touch()
        except OSError as error:
            logger.warning("a logout holds only until this server restarts: %s: %s", self._folder, error.strerror)
        with contextlib.suppress(OSError):
            for file in self._folder.iterdir():
                if file.stat().st_mtime < time.time() - SESSION_S:
                    file.unlink()
