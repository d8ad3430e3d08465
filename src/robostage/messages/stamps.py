"""Between the system time of message headers, and the monotonic time that measures and watches."""

import time

from robostage.messages import types as msg


def age_s(header: msg.Header) -> float:
    """Negative for a stamp in the future."""
    return (time.time_ns() - msg.to_ns(header.stamp)) / 1e9


def system_ns(monotonic_s: float) -> int:
    return round(monotonic_s * 1e9) + time.time_ns() - time.monotonic_ns()
