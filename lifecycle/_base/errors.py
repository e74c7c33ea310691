"""Faults that the user can act on. Commands print them as one line, without a traceback."""

from .message import Message


class LifecycleError(Exception):
    """The command failed (exit status 1). The message names the place and the cause, and holds no password.

    The arguments are the parts of a Message.
    """

    @property
    def message(self) -> Message:
        return Message(*self.args)

    def __str__(self) -> str:
        return str(self.message)


class UsageError(LifecycleError):
    """A parameter or setting is wrong (exit status 2)."""


class Unavailable(LifecycleError):
    """Kafka or the store cannot be reached. Trying again later may work."""


class NotFound(LifecycleError):
    """No entity, pool or report has that name."""
