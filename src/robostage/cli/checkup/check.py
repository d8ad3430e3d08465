"""A check returns what it found, or raises what to do about it."""

from collections.abc import Callable

from robostage.errors import RefusedError

Check = tuple[str, Callable[[], str]]


class AdviceError(RefusedError):
    """The rig works without this, though less well."""
