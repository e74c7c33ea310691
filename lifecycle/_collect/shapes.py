"""JSON records as pydantic models, in which one odd value costs only itself."""

from __future__ import annotations

from copy import deepcopy
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from .context import Context


class Shape(BaseModel):
    """The fields of a record that a collector uses. Give a default to each that the record can do without."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @classmethod
    def read(cls, value: Any, context: Context) -> Self:
        """An invalid field that has a default is left out and said, like an odd `cell`. Any other raises ValueError."""
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            rest = deepcopy(value)
            causes = {_remove(rest, fault["loc"]): fault["msg"] for fault in error.errors()}
            try:
                shape = cls.model_validate(rest)
            except ValidationError:
                raise error from None
        for name, cause in causes.items():
            context._trouble.odd(name, cause.removeprefix("Input "), context._record)
        return shape


def _remove(value: Any, path: tuple[int | str, ...]) -> str:
    """Removes the innermost key on the path, so a list with an odd item goes whole. Gives the field's name."""
    holder, key = None, None
    for step in path:
        if isinstance(value, dict) and step in value:
            holder, key, value = value, step, value[step]
        elif isinstance(value, list) and isinstance(step, int):
            value = value[step]
        else:
            holder = None  # it is missing, or was removed before
            break
    if holder is not None:
        del holder[key]
    return ".".join(step for step in path if isinstance(step, str))
