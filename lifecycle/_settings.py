"""Where the pickles of release 0.1 look for the settings."""

from ._base.settings import Settings

__all__ = ["Settings"]
