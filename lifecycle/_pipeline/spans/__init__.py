"""Spans: built from the store's ended attempts, and sent at least once. OpenTelemetry loads only with an Exporter."""

from .endpoint import export_configured
from .exporter import Exporter
from .selection import Selection, unsent_count

__all__ = ["Exporter", "Selection", "export_configured", "unsent_count"]
