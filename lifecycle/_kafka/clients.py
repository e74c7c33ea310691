"""Making kafka-python's clients, and turning their failures into one clear line."""

from __future__ import annotations

import contextlib
import logging
import socket
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka import errors as kafka_errors
from kafka.net.compat import KafkaNetClient
from kafka.net.selector import NetworkSelector

from lifecycle._base.errors import LifecycleError, Unavailable, UsageError
from lifecycle._base.settings import Settings

_CLIENT_ID = "lifecycle"
_KNOWN_OPTIONS = {*KafkaProducer.DEFAULT_CONFIG, *KafkaConsumer.DEFAULT_CONFIG, *KafkaAdminClient.DEFAULT_CONFIG}
# The delivery guarantee rests on these.
_FIXED_OPTIONS = {"bootstrap_servers", "enable_auto_commit", "auto_offset_reset", "acks", "transactional_id"}
# The last try is cut short by the time limit, which says nothing of why the earlier ones failed.
_TIMEOUTS = (kafka_errors.KafkaTimeoutError, kafka_errors.RequestTimedOutError)


class _Hush(logging.Filter):
    """kafka-python logs every retry, and raises only a bare timeout. For our own clients, and no others in the
    process, this keeps those lines out of the host's log and remembers the cause that they carry."""

    def __init__(self) -> None:
        super().__init__()
        self.calling = threading.local()
        self.fault: tuple[float, Exception] | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        if not (getattr(self.calling, "depth", 0) or _CLIENT_ID in (record.threadName or "")):
            return True
        if record.levelno >= logging.WARNING and isinstance(record.args, tuple):
            for argument in record.args:
                if isinstance(argument, Exception) and not isinstance(argument, _TIMEOUTS):
                    self.fault = (time.monotonic(), argument)
        return False


_hush = _Hush()
for _name in [name for name in logging.root.manager.loggerDict if name.startswith("kafka.")]:
    logging.getLogger(_name).addFilter(_hush)


class _Selector(NetworkSelector):  # type: ignore[misc]
    """kafka-python leaves the socket of a failed connect to the garbage collector, which a host may have turned off."""

    def __init__(self, **config: Any) -> None:
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        super().__init__(**config)

    def wait_write(self, fileobj: socket.socket, *args: Any, **options: Any) -> Any:
        self._sockets.add(fileobj)
        return super().wait_write(fileobj, *args, **options)

    def close(self) -> None:
        super().close()
        for left in list(self._sockets):
            left.close()


def fault_since(started: float) -> Exception | None:
    """The last failure of any of our connections, if it came after this reading of the monotonic clock."""
    fault = _hush.fault
    return fault[1] if fault is not None and fault[0] >= started else None


def describe(settings: Settings) -> str:
    return f"Kafka at {settings.kafka}, topic {settings.topic}"


def check_options(settings: Settings) -> None:
    for name in settings.kafka_options:
        if name not in _KNOWN_OPTIONS or name in _FIXED_OPTIONS:
            cause = "cannot be changed" if name in _FIXED_OPTIONS else "is not an option of kafka-python"
            raise UsageError(f"LIFECYCLE_KAFKA_OPTIONS (--kafka-options): {name!r} {cause}")


def make_client(kind: Any, settings: Settings, **defaults: Any) -> Any:
    """Connect a producer, consumer or admin client. Call it under `translated`."""
    check_options(settings)
    networks: list[Any] = []

    def network(**config: Any) -> Any:
        networks.append(KafkaNetClient(net=_Selector(**config), **config))
        return networks[-1]

    config = {"client_id": _CLIENT_ID, "bootstrap_timeout_ms": 8000, "reconnect_backoff_max_ms": 2000, **defaults}
    config |= {name: value for name, value in settings.kafka_options.items() if name in kind.DEFAULT_CONFIG}
    servers = [server.strip() for server in (settings.kafka or "").split(",")]
    try:
        return kind(bootstrap_servers=servers, kafka_client=network, **config)
    except BaseException:
        # A constructor that fails leaves its thread and sockets open, and an outage means many such tries.
        for opened in networks:
            with contextlib.suppress(Exception):
                opened.close()
        raise


@contextlib.contextmanager
def translated(settings: Settings) -> Iterator[None]:
    """Raises Unavailable where trying again may help, and LifecycleError where Kafka has refused us."""
    started = time.monotonic()
    _hush.calling.depth = getattr(_hush.calling, "depth", 0) + 1
    try:
        yield
    except LifecycleError:
        raise
    except (kafka_errors.KafkaConfigurationError, ValueError, TypeError, AssertionError) as error:
        raise UsageError(f"cannot use {describe(settings)} with these settings: {_plain(error, settings)}") from None
    except (kafka_errors.KafkaError, OSError, RuntimeError) as error:
        cause = (fault_since(started) if isinstance(error, kafka_errors.KafkaTimeoutError) else None) or error
        if isinstance(cause, kafka_errors.SaslAuthenticationFailedError):
            user = settings.kafka_options.get("sasl_plain_username", "")
            raise LifecycleError(f"Kafka at {settings.kafka} refused the user {user}: wrong name or password") from None
        refused = isinstance(cause, kafka_errors.AuthorizationError)
        message = f"cannot use {describe(settings)}: {_plain(cause, settings)}"
        # kafka-python drops the broker's refusal when it reads it together with the end of the connection.
        if "socket disconnected" in message and settings.kafka_options.get("sasl_mechanism"):
            message += "; a broker does that to a wrong name or password"
        raise (LifecycleError if refused else Unavailable)(message) from None
    finally:
        _hush.calling.depth -= 1


def _plain(error: Exception, settings: Settings) -> str:
    text = " ".join(str(error).replace("KafkaConnectionError: ", "").split()) or type(error).__name__
    for name, value in settings.kafka_options.items():
        if "password" in name and value:
            text = text.replace(str(value), "***")
    return text[:300]
