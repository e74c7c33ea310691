"""Every public name, flag, route and column, one a line. A line says only what a program may rely on."""

import contextlib
import dataclasses
import importlib
import inspect
import json
import re
from importlib.metadata import distribution
from pathlib import Path
from typing import get_args

import click
from click.testing import CliRunner
from pydantic import BaseModel

from lifecycle import Tracer
from lifecycle._ask.reports import REPORTS
from lifecycle._base import settings as _settings
from lifecycle._base.errors import UsageError
from lifecycle._base.vocabulary import STATES
from lifecycle._cli import main
from lifecycle._emit import handles as _handles
from lifecycle._store import open_store
from tests.compatibility.sample import NOW, emit_sample
from tests.serve.server import Serve

PROMISED = Path(__file__).with_name("public.txt")
MODULES = ["lifecycle", *(f"lifecycle.{name}" for name in ("collectors", "events", "fold", "ids", "query", "testing"))]
NEEDED = {"critical-path": ["--group-id", "push"], "compare": ["--split", "v2"]}


def surface(folder):
    home = folder / "home"
    emit_sample(Tracer("ci", home=home, kafka=""))
    with Serve(folder) as server:
        return {*_python(), *_commands(main, "lifecycle"), *_columns(home), *_http(server)}


def _python():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield from _describe(f"python {module.__name__}.{name}", getattr(module, name))
    yield from (f"python a handle's field {name}" for name in _handles.Fields.__annotations__)
    yield from (f"python lifecycle.Tracer.{name}" for name in vars(Tracer("ci")) if name[0] != "_")
    yield from (f"python lifecycle.Job.{name}" for name in vars(Tracer("ci").job(1)) if name[0] != "_")
    yield from (f"state {kind} {state}" for kind, states in STATES.items() for state in states)
    yield from (f"variable LIFECYCLE_{name.upper()}" for name in _settings.NAMES)
    yield from (f"variable {name}" for name in Tracer("ci").job(1).env({}))
    yield from (f"entry point {point.group} {point.name}" for point in distribution("lifecycle-tracer").entry_points)


def _describe(label, thing):
    yield label
    yield from (f"{label} = {value}" for value in get_args(thing))
    if inspect.isfunction(thing):
        yield from _parameters(label, thing)
    elif inspect.isclass(thing) and issubclass(thing, BaseModel):
        yield from (f"{label}.{name}" for name in thing.model_fields)
        yield from (f"{label}.{name} is optional" for name, f in thing.model_fields.items() if not f.is_required())
    elif dataclasses.is_dataclass(thing):
        yield from (f"{label}.{field.name}" for field in dataclasses.fields(thing) if field.name[0] != "_")
    if inspect.isclass(thing):
        for base in thing.__mro__:
            for name, member in vars(base).items() if base.__module__.startswith("lifecycle") else ():
                # Handles are made by a Tracer, never by their users.
                is_constructor = member is thing.__init__ and base.__module__ != _handles.__name__
                public = name[0] != "_" or is_constructor
                if public and not name.startswith("model_"):
                    yield from (
                        _describe(f"{label}.{name}", member) if inspect.isfunction(member) else [f"{label}.{name}"]
                    )


def _parameters(label, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, parameter in enumerate(parameters, 1):
        if parameter.kind is parameter.VAR_KEYWORD:
            yield f"{label}(**)"
        elif parameter.name[0] != "_":
            yield f"{label}({parameter.name})" + ("" if parameter.kind is parameter.KEYWORD_ONLY else f" at {place}")
            if parameter.default is not parameter.empty:
                yield f"{label}({parameter.name}) is optional"


def _commands(command, label):
    yield f"command {label}"
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            yield from (f"command {label} {flag}" for flag in parameter.opts)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            with contextlib.suppress(UsageError):  # a format that cannot be watched
                yield from _commands(command.get_command(context, name), f"{label} {name}")


def _columns(home):
    def printed(*arguments):
        return CliRunner().invoke(main, [*arguments, "--home", str(home)], catch_exceptions=False).stdout

    def keys(*arguments):
        if arguments[:2] == ("report", "regressions"):  # the sample is too short for a finding
            return printed(*arguments, "--format", "csv").split()[0].split(",")
        answer = json.loads(printed(*arguments, "--format", "json"))
        return answer[0] if isinstance(answer, list) else answer

    with open_store(_settings.Settings(home)) as store:
        for table in ("events", "rejects", "attempts", "stages"):
            rows = store.query(f"DESCRIBE {table} SETTINGS print_pretty_type_names = 0").rows
            yield from (f"column {table}.{row['name']} {row['type']}" for row in rows)
    for name, report in REPORTS.items():
        instant = ["--at", NOW.isoformat()] if any(option.name == "at" for option in report.options) else []
        yield from (f"json report {name}: {key}" for key in keys("report", name, *instant, *NEEDED.get(name, ())))
    commands = ("status", "show 17", "why 17", "why --pool linux", "check", "close-lost --older-than 1h", "summary")
    for command in (*commands, "eta --pool linux", "what-if --pool linux"):
        yield from (f"json {command}: {key}" for key in keys(*command.split()))


def _http(server):
    for path, methods in server.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            yield f"route {method.upper()} {path}"
            yield from (f"route {method.upper()} {path} {each['name']}" for each in operation.get("parameters", ()))
    yield from (f"json GET /v1/jobs/17: {key}" for key in server.get("/v1/jobs/17").json())
    yield from (f"metric {name}" for name in re.findall(r"^# TYPE (\S+)", server.get("/metrics").text, re.MULTILINE))
