"""Reads a launch file into the processes that it asks for."""

import importlib.metadata
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from robostage.cli.launcher.substitutions import Scope, boolean, package_prefix
from robostage.errors import RefusedError
from robostage.jobs.children import Supervised
from robostage.nodes.main import command_for

_MAX_DEPTH = 16
_KEYS = {
    "arg": {"name", "default", "description", "choice"},
    "let": {"name", "value"},
    "set_env": {"name", "value"},
    "include": {"file", "arg"},
    "group": {"children"},
    "node": {
        *("pkg", "exec", "name", "namespace", "param", "remap", "output"),
        *("respawn", "respawn_delay", "respawn_max_retries", "on_exit"),
    },
}
_PARAMETER_TYPES: dict[str, Callable[[str], object]] = {"str": str, "int": int, "float": float, "bool": boolean}


class ArgumentError(RefusedError):
    """The launch file is fine, and what it was given is not."""


@dataclass
class Description:
    processes: list[Supervised] = field(default_factory=list)
    essential: list[Supervised] = field(default_factory=list)
    """When one of these has ended for good, the graph ends."""
    arguments: dict[str, str] = field(default_factory=dict)
    """What each declared argument means."""
    values: dict[str, str] = field(default_factory=dict)


def describe(file: Path, given: Mapping[str, str], environment: Mapping[str, str]) -> Description:
    description = Description(values=dict(given))
    _read(description, Scope(file, description.values, dict(environment)), depth=0)
    if unknown := [name for name in given if name not in description.arguments]:
        raise ArgumentError(f"{file.name} has no argument {unknown[0]!r}. It has: {', '.join(description.arguments)}")
    return description


def _read(description: Description, scope: Scope, depth: int) -> None:
    try:
        _run(description, scope, yaml.safe_load(scope.file.read_bytes())["launch"], depth)
    except ArgumentError:
        raise
    except KeyError as error:
        raise RefusedError(f"{scope.file}: the key {error} is missing") from error
    except (OSError, yaml.YAMLError, RefusedError, ValueError) as error:
        raise RefusedError(f"{scope.file}: {error}") from error
    except (TypeError, AttributeError) as error:
        raise RefusedError(f"{scope.file}: it is not laid out as a launch file ({error})") from error


def _run(description: Description, scope: Scope, actions: list[dict[str, Any]], depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise RefusedError(f"groups and includes are nested more than {_MAX_DEPTH} deep")
    for action in actions:
        ((kind, body),) = action.items()
        body = {"children": body} if kind == "group" and isinstance(body, list) else body
        _allow_only(_KEYS, [kind])
        _allow_only(_KEYS[kind] | {"if", "unless"}, body)
        if not _holds(scope, body.get("if", True)) or _holds(scope, body.get("unless", False)):
            continue
        if kind == "arg":
            _declare(description, scope, body)
        elif kind in ("let", "set_env"):
            (scope.variables if kind == "let" else scope.environment)[body["name"]] = scope.expand(body["value"])
        elif kind == "include":
            # As in `ros2 launch`, an include shares its parent's variables, and only a group has its own.
            scope.variables.update({arg["name"]: scope.expand(arg["value"]) for arg in body.get("arg", [])})
            _read(description, replace(scope, file=Path(scope.expand(body["file"]))), depth + 1)
        elif kind == "group":
            inner = Scope(scope.file, dict(scope.variables), dict(scope.environment))
            _run(description, inner, body["children"], depth + 1)
        else:
            _add_node(description, scope, body)


def _allow_only(allowed: Any, keys: Any) -> None:
    if others := [key for key in keys if key not in allowed]:
        raise RefusedError(f"`{others[0]}` is not supported here by `robostage launch`. Use `ros2 launch`")


def _holds(scope: Scope, condition: str | bool) -> bool:
    return boolean(scope.expand(str(condition)))


def _declare(description: Description, scope: Scope, body: dict[str, Any]) -> None:
    name, meaning = body["name"], body.get("description", "")
    description.arguments.setdefault(name, meaning)
    if name not in scope.variables:
        if "default" not in body:
            raise ArgumentError(f"give {name}:=... ({meaning})")
        scope.variables[name] = scope.expand(body["default"])
    choices = [choice["value"] for choice in body.get("choice", [])]
    if choices and scope.variables[name] not in choices:
        raise ArgumentError(f"{name}:={scope.variables[name]} is not one of: {', '.join(choices)}")


def _add_node(description: Description, scope: Scope, body: dict[str, Any]) -> None:
    package, executable = scope.expand(body["pkg"]), scope.expand(body["exec"])
    if package != "robostage":
        command = [str(package_prefix(package) / "lib" / package / executable)]
    elif executable in importlib.metadata.distribution("robostage").entry_points.names - {"robostage"}:
        command = command_for(executable.removesuffix("_node"))
    else:
        raise RefusedError(f"robostage has no node {executable!r}")
    command.append("--ros-args")
    if "name" in body:
        command += ["-r", f"__node:={scope.expand(body['name'])}"]
    if "namespace" in body:
        command += ["-r", f"__ns:=/{scope.expand(body['namespace']).lstrip('/')}"]
    for remap in body.get("remap", []):
        command += ["-r", f"{scope.expand(remap['from'])}:={scope.expand(remap['to'])}"]
    for parameter in body.get("param", []):
        command += _parameter(scope, parameter)
    process = Supervised(
        name=scope.expand(body.get("name", executable.removesuffix("_node"))),
        command=command,
        environment=dict(scope.environment),
        respawn=_holds(scope, body.get("respawn", False)),
        respawn_delay_s=float(body.get("respawn_delay", 0)),
        respawns_left=int(body.get("respawn_max_retries", -1)),
    )
    description.processes.append(process)
    if "on_exit" in body:
        _allow_only(["shutdown"], [body["on_exit"]])
        description.essential.append(process)


def _parameter(scope: Scope, parameter: dict[str, Any]) -> list[str]:
    _allow_only(["from"] if "from" in parameter else ["name", "value", "type"], parameter)
    if "from" in parameter:
        return ["--params-file", scope.expand(parameter["from"])]
    name, value, kind = parameter["name"], parameter["value"], parameter.get("type")
    _allow_only([None, *_PARAMETER_TYPES], [kind])
    if isinstance(value, str) and "$(" in value:
        text = scope.expand(value)
        try:
            value = _PARAMETER_TYPES[kind](text) if kind else yaml.safe_load(text or "''")
        except (ValueError, RefusedError) as error:
            raise ArgumentError(f"{name}:={text} is not a {kind}") from error
    return ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
