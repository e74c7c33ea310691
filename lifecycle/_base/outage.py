from .retry import Outage

__all__ = ["Outage"]
