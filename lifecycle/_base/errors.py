"""Faults that the user can act on. Commands print them as one line, without a traceback."""


class LifecycleError(Exception):
    """The command failed (exit status 1). The message names the place and the cause, and holds no password."""


class UsageError(LifecycleError):
    """A flag or setting is wrong (exit status 2)."""


class Unavailable(LifecycleError):
    """Kafka or the store cannot be reached. Trying again later may work."""


class NotFound(LifecycleError):
    """No entity, pool or report has that name."""
