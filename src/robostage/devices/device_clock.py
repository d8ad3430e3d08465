"""Maps a camera's own timestamps to this machine's monotonic clock."""

from collections import deque

_WINDOW_S = 5.0  # at 100 ppm, clocks part by 0.5 ms in this time
_WRAP_S = 2**32 / 1e6  # a RealSense counts microseconds in 32 bits
_JUMP_S = 0.5


class DeviceClock:
    """A frame is only ever late. So the quickest of the recent arrivals sets the offset, and the delays of the others
    don't show in their stamps. What remains is the camera's least latency."""

    def __init__(self) -> None:
        self._quickest: deque[tuple[float, float]] = deque()
        """Arrival times and offsets, with the offsets rising."""
        self._wrapped_s = 0.0
        self._last_device_s: float | None = None
        self._last_stamp_s = -float("inf")

    def monotonic_s(self, device_s: float, arrived_s: float) -> float:
        step_s = 0.0 if self._last_device_s is None else device_s - self._last_device_s
        self._last_device_s = device_s
        if 0 < step_s + _WRAP_S < _JUMP_S:
            self._wrapped_s += _WRAP_S
        elif step_s <= 0:
            self._quickest.clear()  # the camera's clock has started again
        offset_s = arrived_s - (device_s + self._wrapped_s)
        while self._quickest and self._quickest[-1][1] >= offset_s:
            self._quickest.pop()
        self._quickest.append((arrived_s, offset_s))
        while self._quickest[0][0] < arrived_s - _WINDOW_S:
            self._quickest.popleft()
        self._last_stamp_s = max(device_s + self._wrapped_s + self._quickest[0][1], self._last_stamp_s + 1e-6)
        return self._last_stamp_s
