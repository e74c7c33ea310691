"""What an address may hold after its `?`. Each route has a model, which FastAPI reads and describes."""

# No `from __future__ import annotations`: FastAPI must be able to see the model that `only` is given.
from datetime import datetime
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from pydantic import BaseModel, Field, create_model

from lifecycle._ask.coverage import Moment
from lifecycle._ask.lookup import listed, quoted
from lifecycle._ask.reports import Report
from lifecycle._ask.reports.options import positive_int, time
from lifecycle._base.errors import UsageError


class Parameters(BaseModel):
    """Values stay text here, and are parsed by the same functions as the command line's."""

    def texts(self, *routes_own: str) -> dict[str, list[str]]:
        """Those that were given, as questions take them, but for those that the route reads itself."""
        given = self.model_dump(exclude=set(routes_own), exclude_none=True)
        return {key: value if isinstance(value, list) else [value] for key, value in given.items()}


class Selection(Parameters):
    """The filters that every report takes."""

    system: str | None = Field(None, description="Only this system")
    pool: str | None = Field(None, description="Only this pool")
    name: str | None = Field(None, description="Only this name")
    group_id: str | None = Field(None, description="Only this group")
    attr: list[str] | None = Field(None, description="KEY=VALUE; may be repeated")
    since: str | None = Field(None, description="A time, or how long ago, such as 7d")
    until: str | None = Field(None, description="A time, or how long ago")
    tz: str | None = Field(None, description="The zone of days and months, and of times with no offset; by default UTC")


class AsOf(Parameters):
    at: str = Field("", description="Answer as it was at this time, or this long ago; by default now")

    def moment(self) -> Moment:
        return Moment.of(time_of("at", self.at))


class OneAttempt(AsOf):
    system: str = Field("", description="Needed where several systems have the id")
    by: str = Field("", description="What tells apart those who held the slots; by default group_id, else user")
    attempt: str = Field("", description="The attempt that `why` explains; by default the last")

    def attempt_number(self) -> int | None:
        try:
            return positive_int(self.attempt) if self.attempt else None
        except ValueError as error:
            raise UsageError(f"attempt: {error}") from None


class OneAttemptById(OneAttempt):
    id: str = Field("", description="The job's id")


def time_of(name: str, text: str) -> datetime | None:
    try:
        return time(text) if text.strip() else None
    except ValueError as error:
        raise UsageError(f"{name}: {error}") from None


def report_parameters(report: Report, base: type[Selection] = Selection) -> type[Selection]:
    """Those of `base`, and the report's own options."""
    fields: dict[str, Any] = {
        option.key: (list[str] | None if option.multiple else str | None, Field(None, description=option.help))
        for option in report.options
    }
    return create_model(report.name, __base__=base, **fields)


def meanings(model: type[Parameters]) -> dict[str, str]:
    return {key: field.description or "" for key, field in model.model_fields.items()}


def only(model: type[Parameters]) -> Any:
    """A route's dependency on `model`. FastAPI alone passes over a mistyped name, and takes the last of two values."""

    async def read(request: Request, given: Annotated[model, Query()]) -> Parameters:  # type: ignore[valid-type]
        for key in request.query_params:
            if key not in model.model_fields:
                known = listed(list(model.model_fields), 30) or "none"
                raise UsageError(f"there is no parameter {quoted(key)} here. There are: {known}")
            values = list(dict.fromkeys(request.query_params.getlist(key)))
            if len(values) > 1 and not isinstance(getattr(given, key), list):
                shown = listed([quoted(value) for value in values], 3)
                raise UsageError(f"the parameter {key} takes one value, and has {shown}. Ask for each by itself")
        return given

    return Depends(read)


NO_PARAMETERS = only(Parameters)
