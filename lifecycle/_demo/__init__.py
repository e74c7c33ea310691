"""A simulated day of a fleet, in which five incidents come about from their causes."""

from .day import Cause
from .fleet import DEFAULT_SEED, fill

__all__ = ["DEFAULT_SEED", "Cause", "fill"]
