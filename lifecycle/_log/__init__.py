"""The local log: append-only files of event lines, one writer each, in a folder per destination."""

from .files import log_folder
from .reader import Chunk, LogReader
from .writer import LogWriter

__all__ = ["Chunk", "LogReader", "LogWriter", "log_folder"]
