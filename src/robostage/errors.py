"""The one error that users are meant to see."""


class RefusedError(Exception):
    """A job that can't be done as asked. The message names the cause and, where there is one, the fix."""
