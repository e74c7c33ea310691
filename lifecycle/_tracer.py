"""Where the pickles of release 0.1 look for the tracer."""

from ._emit.tracer import Tracer

__all__ = ["Tracer"]
