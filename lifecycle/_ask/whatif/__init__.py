"""What the wait would have been with something changed. docs/forecasts.md gives the method and its errors."""

from .answer import WhatIf, what_if
from .options import WHAT_IF
from .scenario import Target

__all__ = ["WHAT_IF", "Target", "WhatIf", "what_if"]
