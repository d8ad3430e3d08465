"""The one error that users are meant to see."""

from collections.abc import Mapping
from typing import Any


class RefusedError(Exception):
    """A job that can't be done as asked. The message names the cause and, where there is one, the fix."""


def out_of_range(options: Mapping[str, Any], ranges: Mapping[str, tuple[float, float]]) -> str:
    """What to say of the first option that is, if any. None is in every range."""
    for name, (low, high) in ranges.items():
        if (value := options[name]) is not None and not low <= value <= high:
            return f"--{name.replace('_', '-')} is from {low:,} to {high:,}"
    return ""
