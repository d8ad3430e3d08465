"""The $(...) expressions of a launch file."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from robostage.errors import RefusedError
from robostage.files import share_dir

_TOKEN = re.compile(r"""\$\(|\)|'[^']*'|\s+|[^$)'\s]+|.""")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise RefusedError(f"{text!r} is neither true nor false")
    return _BOOLEANS[text.lower()]


def package_prefix(package: str) -> Path:
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        if Path(prefix, "share/ament_index/resource_index/packages", package).is_file():
            return Path(prefix)
    raise RefusedError(f"the package {package!r} is not in AMENT_PREFIX_PATH")


@dataclass
class Scope:
    file: Path
    variables: dict[str, str]
    environment: dict[str, str]

    def expand(self, text: str) -> str:
        """What an expression gives is never expanded again, so a user's text stays text."""
        calls: list[list[str]] = [[""]]
        for token in _TOKEN.findall(text):
            inside = len(calls) > 1
            if token == "$(":
                calls.append([""])
            elif inside and token == ")":
                result = self._evaluate(*calls.pop())
                calls[-1][-1] += result
            elif inside and token.isspace():
                calls[-1].append("")
            else:
                quoted = len(token) > 1 and token[0] == "'"
                calls[-1][-1] += self._unquote(token, inside) if quoted else token
        if len(calls) > 1:
            raise RefusedError(f"{text!r} lacks a closing bracket")
        return calls[0][0]

    def _unquote(self, token: str, inside: bool) -> str:
        return self.expand(token[1:-1]) if inside else f"'{self.expand(token[1:-1])}'"

    def _evaluate(self, *words: str) -> str:
        match words:
            case ["var", name]:
                return _look_up(self.variables, name, "argument or variable")
            case ["env", name]:
                return _look_up(self.environment, name, "environment variable")
            case ["env", name, default]:
                return self.environment.get(name, default)
            case ["dirname"]:
                return str(self.file.parent)
            case ["find-pkg-share", package]:
                return str(share_dir() if package == "robostage" else package_prefix(package) / "share" / package)
            case ["equals" | "not-equals" as test, left, right]:
                return str((left == right) == (test == "equals")).lower()
            case ["not", value]:
                return str(not boolean(value)).lower()
            case ["and" | "or" as operator, left, right]:
                return str((all if operator == "and" else any)([boolean(left), boolean(right)])).lower()
        raise RefusedError(f"$({' '.join(words)}) is not supported by `robostage launch`. Use `ros2 launch`")


def _look_up(values: Mapping[str, str], name: str, what: str) -> str:
    if name not in values:
        raise RefusedError(f"there is no {what} {name!r}")
    return values[name]
