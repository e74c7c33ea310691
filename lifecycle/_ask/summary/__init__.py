"""A period's reports in one answer, each beside the period before."""

from .model import Section, Summary
from .sections import OPTIONS, summarise

__all__ = ["OPTIONS", "Section", "Summary", "summarise"]
