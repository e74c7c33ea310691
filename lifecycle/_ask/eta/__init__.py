"""When a job will start. docs/forecasts.md gives the method and its errors."""

from .answer import Eta, eta_of_attempt, eta_of_job, eta_of_new_job

__all__ = ["Eta", "eta_of_attempt", "eta_of_job", "eta_of_new_job"]
