"""What can be chosen about a voxel agent's training. It needs no torch."""

from dataclasses import dataclass
from pathlib import Path

from robostage.errors import out_of_range

_RANGES = {
    "steps": (1, 10**8),
    "batch": (2, 1024),
    "learning_rate": (1e-6, 0.1),
    "turn_deg": (0, 180),
    "seed": (0, 2**31 - 1),
}


@dataclass(frozen=True)
class Schooling:
    """How it learns, and for how long."""

    steps: int = 2000
    """Of the optimiser."""
    batch: int = 8
    """Key poses in each step, on each process."""
    learning_rate: float = 3e-3
    """At its peak."""
    turn_deg: float = 45.0
    """Scenes are shifted, and turned by up to this. Give 0 if the task has a direction that the scene doesn't show."""
    fine_tune: Path | None = None
    """An agent to start from. Its backbone is frozen, and the rest learns."""
    seed: int = 0
    """Of the weights and the samples."""

    def problem(self) -> str:
        return out_of_range(vars(self), _RANGES)
