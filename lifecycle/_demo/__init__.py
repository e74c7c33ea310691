"""A simulated day of a fleet, and three weeks of its builds, in which incidents come about from their causes."""

from .day import Cause
from .fleet import DEFAULT_SEED, fill

__all__ = ["DEFAULT_SEED", "Cause", "fill"]
