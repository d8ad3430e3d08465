"""Patterns for the floodlight: seconds on, off, on and so forth, ending with on."""

from collections.abc import Sequence

LEAST_PERIOD_S = 0.34
"""Between two flashes. More than three a second can bring on a seizure."""
LEAST_STEP_S = 0.05
MAX_PULSE_S = 5.0
MAX_PATTERN_S = 10.0


def check_pattern(pattern_s: Sequence[float]) -> None:
    if len(pattern_s) % 2 == 0:
        raise ValueError("give the seconds on, off, on and so forth, ending with on")
    if not all(LEAST_STEP_S <= step_s <= MAX_PULSE_S for step_s in pattern_s) or sum(pattern_s) > MAX_PATTERN_S:
        raise ValueError(f"each step is from {LEAST_STEP_S} to {MAX_PULSE_S:g} s, and all at most {MAX_PATTERN_S:g} s")
    if any(on_s + off_s < LEAST_PERIOD_S - 1e-9 for on_s, off_s in zip(pattern_s[::2], pattern_s[1::2], strict=False)):
        raise ValueError(
            f"over three flashes a second is a seizure risk. Make each on and its off {LEAST_PERIOD_S} s or more"
        )
