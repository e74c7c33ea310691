"""Where the pickles of release 0.1 look for handles."""

from ._emit.handles import Job, Loop, Pool, Resource, Worker

__all__ = ["Job", "Loop", "Pool", "Resource", "Worker"]
