"""The options of generating and of training, which load faster than the code that does either."""

import dataclasses
from typing import Literal

from robostage.errors import out_of_range
from robostage.stereo.model import SHIPPED, Sense

_RANGES = {"steps": (1, 10**8), "batch": (1, 4096), "learning_rate": (1e-7, 1), "seed": (0, 2**31 - 1)}
_RECIPE_RANGES = {"width": (64, 4096), "height": (64, 4096), "seed": (0, 2**31 - 1)}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What is drawn."""

    layouts: tuple[str, ...] = ("tabletop",)
    """Taken in turn. Each is tabletop, workbench, road, clutter, or your own as FILE.py:FUNCTION."""
    width: int = 320
    """In pixels."""
    height: int = 240
    """In pixels."""
    seed: int = 0
    """Of every scene."""

    def problem(self) -> str:
        return out_of_range(vars(self), _RECIPE_RANGES) or "give one or more --layouts" * (not self.layouts)


@dataclasses.dataclass(frozen=True)
class Schooling:
    """What is learned, and for how long."""

    learn: Literal["heads", "matcher", "both"] = "heads"
    """The heads, with stereo frozen; stereo alone; or both, end to end."""
    start: str = SHIPPED
    """The model whose weights it starts from: an ONNX file, shipped, or none."""
    sense: Sense = "stereo"
    """What the heads get beside the left image. Mono and a simulated depth camera are for comparison."""
    steps: int = 3000
    """Of the optimiser."""
    batch: int = 4
    """Pairs in each step."""
    learning_rate: float = 4e-3
    """At its height."""
    seed: int = 0
    """Of the weights and the samples."""

    @property
    def is_afresh(self) -> bool:
        return self.start.lower() == "none"

    def problem(self) -> str:
        if self.sense != "stereo" and self.learn != "heads":
            return f"--sense {self.sense} has no matcher, so give --learn heads"
        if self.sense == "stereo" and self.learn == "heads" and self.is_afresh:
            return "frozen stereo must --start from a model. Or give --learn both"
        return out_of_range(vars(self), _RANGES)
