"""The event's JSON Schema. `python -m lifecycle._wire.schema > schemas/event.schema.json` updates the stored copy."""

from __future__ import annotations

import json
from typing import Any

from lifecycle._base.vocabulary import COUNT_NOTES, STATES
from lifecycle.events import Event


def event_schema() -> dict[str, Any]:
    """The model's own schema, and the rules across fields that pydantic cannot express in one."""
    schema = Event.model_json_schema()

    def stated(name: str, **rule: Any) -> dict[str, Any]:
        return {"required": [name], "properties": {name: rule or {"not": {"type": "null"}}}}

    def of_kind(kind: str) -> dict[str, Any]:
        return {"properties": {"kind": {"const": kind}}} if kind == "job" else stated("kind", const=kind)

    rules: list[dict[str, Any]] = [{"anyOf": [stated("state"), stated("note")]}]
    for kind, states in STATES.items():
        rules.append({"if": of_kind(kind), "then": {"properties": {"state": {"enum": [*states, None]}}}})
    counted = {"allOf": [of_kind("pool"), stated("note", enum=sorted(COUNT_NOTES))]}
    rules.append({"if": counted, "then": stated("value", type="number", minimum=0)})

    properties = schema["properties"]
    properties["id"]["type"] = ["string", "number"]
    properties["needs"]["anyOf"][0]["items"]["type"] = ["string", "number"]
    schema["$defs"]["RunsAs"]["properties"]["id"]["type"] = ["string", "number"]
    attrs = properties["attrs"]["anyOf"][0]
    (values,) = attrs.pop("patternProperties").values()
    attrs["additionalProperties"] = values | {"type": ["string", "number", "boolean"]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "allOf": rules}


if __name__ == "__main__":
    print(json.dumps(event_schema(), indent=2))
