"""Loads a YAML file that a person typed into a pydantic model, and words each mistake as file, key and fix."""

import difflib
import re
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic
import yaml
from pydantic_core import ErrorDetails

from robostage.errors import RefusedError

Key = tuple[str | int, ...]

MAX_BYTES = 1 << 20
MAX_DEPTH = 16
MAX_VALUES = 50_000
_MAX_REPORTED = 10
_UNITS = {
    "m": "metres", "deg": "degrees", "rad": "radians", "s": "seconds", "hz": "hertz", "px": "pixels",
    "gb": "gigabytes", "kg": "kilograms", "m_s": "metres a second", "rad_s": "radians a second",
    "rad_s2": "radians a second squared",
}  # fmt: skip
_UNIT_SUFFIX = re.compile(r"(_(m|mm|cm|in|deg|rad|s|s2|ms|hz|fps|px|gb|mb|kg|g))+$")


class KeyedError(ValueError):
    """Raised by a model's validator to blame a key below that model."""

    def __init__(self, key: Key, message: str) -> None:
        super().__init__(message)
        self.key = key


class Document:
    """A file's values, with each scalar still text, so that a serial keeps its zeros and `no` stays a name."""

    def __init__(self, path: Path, keep_case_under: str = "") -> None:
        self.path, self._keep_case_under = path, keep_case_under
        self._lines: dict[Key, int] = {}
        self._values_left = MAX_VALUES
        try:
            with path.open("rb") as file:
                text = file.read(MAX_BYTES + 1)
            if len(text) > MAX_BYTES:
                raise RefusedError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB")
            root = yaml.compose(text, yaml.SafeLoader)
        except OSError as error:
            raise RefusedError(f"{path}: {error.strerror}") from error
        except RecursionError as error:
            raise RefusedError(f"{path} is nested more than {MAX_DEPTH} deep") from error
        except yaml.YAMLError as error:
            hint = " Indent with spaces, not tabs." if "'\\t'" in str(error) else ""
            detail = str(error).replace('in "<byte string>", ', "")
            raise RefusedError(f"{path} is not valid YAML.{hint} {detail}") from error
        if not isinstance(root, yaml.MappingNode):
            raise RefusedError(f"{path} holds no `key: value` lines")
        self._values = self._plain(root, ())

    def validate[ModelT: pydantic.BaseModel](self, model: type[ModelT]) -> ModelT:
        try:
            return model.model_validate(self._values)
        except pydantic.ValidationError as error:
            # A misspelt key is reported as unknown, so the same key needn't be reported as missing too.
            misspelt = {e["loc"][:-1] for e in error.errors() if e["type"] == "extra_forbidden"}
            mistakes = [e for e in error.errors() if e["type"] != "missing" or e["loc"][:-1] not in misspelt]
            lines = [self.blame(*_explain(model, mistake)) for mistake in mistakes[:_MAX_REPORTED]]
            raise RefusedError("\n".join(lines)) from error

    def blame(self, key: Key, problem: str) -> str:
        line = next((self._lines[key[:n]] for n in range(len(key), 0, -1) if key[:n] in self._lines), 1)
        dotted = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")
        return f"{self.path}:{line}: {dotted}: {problem}"

    def _plain(self, node: yaml.Node, key: Key) -> Any:
        self._values_left -= 1
        if len(key) > MAX_DEPTH or self._values_left < 0:
            raise RefusedError(f"{self.path} is nested more than {MAX_DEPTH} deep, or has over {MAX_VALUES} values")
        self._lines.setdefault(key, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*key, index)) for index, item in enumerate(node.value)]
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for name_node, value_node in node.value:
            name = name_node.value if isinstance(name_node, yaml.ScalarNode) else "?"
            name = name if key == (self._keep_case_under,) else name.lower()
            self._lines[(*key, name)] = name_node.start_mark.line + 1
            if name in own:
                raise RefusedError(self.blame((*key, name), "this key is given twice. Keep one"))
            value = self._plain(value_node, (*key, name))
            if name == "<<" and isinstance(value, dict):
                merged |= value
            else:
                own[name] = value
        # A key with nothing after it takes its default.
        return {name: value for name, value in (merged | own).items() if value is not None}


def _explain(model: type[pydantic.BaseModel], mistake: ErrorDetails) -> tuple[Key, str]:
    key, kind, given = mistake["loc"], mistake["type"], mistake["input"]
    if kind == "value_error":
        cause = mistake["ctx"]["error"]
        return (*key, *getattr(cause, "key", ())), str(cause)
    if kind == "extra_forbidden":
        return key, f"unknown key. {_suggestion(str(key[-1]), _keys_at(model, key[:-1]))}"
    if kind == "missing":
        return key, "this is missing. Add it"
    if kind in ("float_parsing", "int_parsing"):
        name = next(part for part in reversed(key) if isinstance(part, str))
        unit = _unit_of(name) or ("metres" if name in ("min", "max") else "")
        wanted = "a plain number" if kind == "float_parsing" else "a whole number"
        return key, f"{given[:40]!r} is not a number. Write {wanted}" + (f", in {unit}" if unit else "")
    if kind == "model_type":
        return key, f"write indented `key: value` lines here. The keys are: {', '.join(_keys_at(model, key))}"
    problem = mistake["msg"].replace("Input should", "it should").replace("valid tuple", "list, such as [1, 2]")
    return key, problem + (f", not {given[:40]!r}" if isinstance(given, str) else "")


def _unit_of(name: str) -> str:
    suffix = _UNIT_SUFFIX.search(name)
    return _UNITS.get(suffix[0][1:], "") if suffix else ""


def _suggestion(name: str, known: list[str]) -> str:
    for other in known:
        if _UNIT_SUFFIX.sub("", other) == _UNIT_SUFFIX.sub("", name):
            return f"Write `{other}`, with the value in {_unit_of(other) or 'SI units'}"
    if close := difflib.get_close_matches(name, known, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"The keys here are: {', '.join(known)}"


def _keys_at(model: type[pydantic.BaseModel], key: Key) -> list[str]:
    for part in key:
        if isinstance(part, str) and part in model.model_fields:
            model = next(_models_in(model.model_fields[part].annotation))
    return list(model.model_fields)


def _models_in(annotation: Any) -> Iterator[type[pydantic.BaseModel]]:
    if typing.get_origin(annotation) is None and isinstance(annotation, type):
        if issubclass(annotation, pydantic.BaseModel):
            yield annotation
    else:
        for argument in typing.get_args(annotation):
            yield from _models_in(argument)
