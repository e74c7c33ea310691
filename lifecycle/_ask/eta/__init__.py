"""When a job will start. docs/forecasts.md gives the method and its errors."""

from .answer import Eta, eta_of_attempt
from .asking import ETA, ask_eta

__all__ = ["ETA", "Eta", "ask_eta", "eta_of_attempt"]
