"""What can be chosen about a policy and its training. It needs no torch."""

import dataclasses
from dataclasses import dataclass
from typing import Literal

from robostage.errors import RefusedError, out_of_range
from robostage.policy.card import CALIBRATED, Encoder, Head
from robostage.policy.warping import KINDS, Kind

SAMPLING_STEPS = 2
Preset = Literal["cpu", "gpu", "tiny"]
PRESETS: dict[Preset, dict[str, int]] = {
    "cpu": {"steps": 4000, "batch": 32, "width": 48},
    "gpu": {"steps": 50_000, "batch": 256, "width": 96},
    "tiny": {"steps": 8, "batch": 4, "width": 8},
}
_RANGES = {
    "steps": (1, 10**8),
    "batch": (2, 8192),
    "width": (8, 512),
    "size": (32, 512),
    "history": (1, 8),
    "chunk": (1, 128),
    "view_count": (1, 16),
    "rate_hz": (1, 120),
    "learning_rate": (1e-6, 0.1),
    "validation": (0, 0.5),
    "augment_chance": (0, 1),
    "lose_chance": (0, 1),
    "noise_mm": (0, 100),
    "noise_deg": (0, 10),
    "seed": (0, 2**31 - 1),
}


@dataclass(frozen=True)
class Settings:
    """What is learned, and for how long."""

    head: Head = "diffusion"
    """Behaviour cloning, Diffusion Policy, or ACT, which runs with temporal ensembling."""
    encoder: Encoder | Literal["auto"] = "auto"
    """Fixed stacks its views as channels. Arbitrary learns from random views, and runs on any. Keypoints and rays
    also know each camera's calibration, and run on any number. Auto is keypoints if there are two views or more, with
    measured poses in nine takes in ten, and --aux is on. Otherwise it is fixed."""
    views: tuple[str, ...] = ()
    """The cameras to learn from. Without it the live ones, up to four, or all if you name any encoder but fixed."""
    view_count: int | None = None
    """How many views the other encoders see at once in training. Without it, as many as are live, up to four."""
    size: int = 128
    """The side of each view, in pixels, and a multiple of 16."""
    history: int = 2
    """How many frames and joint states go in."""
    chunk: int = 32
    """How many steps come out. The Robo360 paper's behaviour cloning has 1."""
    aux: Literal["on", "off"] = "on"
    """Whether it also learns where the tool next grasps and lets go. The paper's policies don't."""
    actions: Literal["joints", "tool"] = "joints"
    """What the head predicts: changes of the joints, or of the tool's pose in the world's frame."""
    backbone: str | None = None
    """Pretrained: dinov2-small, resnet-18, another of their kinds by its name at Hugging Face, or a folder."""
    tune_backbone: bool = False
    """Train the backbone too, slowly."""
    augment: tuple[Kind | Literal["all", "none"], ...] = ()
    """How pictures are warped. Without it, in all ways for an encoder that knows the calibration, and else in none."""
    augment_chance: float = 0.5
    """That a view is warped."""
    augment_schedule: Literal["steady", "curriculum", "annealed"] = "steady"
    """The curriculum ends with three tenths of the steps clean. Annealed lowers the chance smoothly to nothing."""
    noise_mm: float = 4.0
    """The usual error that training adds to each camera's position, if the encoder is told of it."""
    noise_deg: float = 0.4
    """And to its rotation."""
    lose_chance: float = 0.25
    """That such an encoder goes without each view after the first two, in a step."""
    rate_hz: float = 30.0
    """Of its steps."""
    preset: Preset = "cpu"
    """Gives the next three. Tiny only tries the pipeline."""
    steps: int | None = None
    """Of the optimiser."""
    batch: int | None = None
    """Samples in each step, on each process."""
    width: int | None = None
    """Channels of the encoder, as a multiple of 8. The rest of the network grows with it."""
    learning_rate: float = 2e-3
    """At its peak."""
    validation: float = 0.1
    """The share of takes that are held out."""
    precision: Literal["auto", "mixed", "full"] = "auto"
    """Auto uses bfloat16 where the processor has it."""
    seed: int = 0
    """Of the weights, the split and the samples."""

    @property
    def is_calibrated(self) -> bool:
        return self.encoder in CALIBRATED

    @property
    def sees_all_views(self) -> bool:
        return self.encoder in ("auto", "fixed")

    @property
    def warps(self) -> tuple[Kind, ...]:
        asked = self.augment or ("all",) * self.is_calibrated
        return tuple(kind for kind in KINDS if kind in asked or "all" in asked)

    def completed(self) -> "Settings":
        whole = dataclasses.replace(self, **{k: v for k, v in PRESETS[self.preset].items() if getattr(self, k) is None})  # type: ignore[arg-type]
        if why := out_of_range(vars(whole), _RANGES):
            raise RefusedError(why)
        if whole.size % 16 or (whole.width or 0) % 8:
            raise RefusedError("--size is a multiple of 16, and --width of 8")
        if self.view_count and self.sees_all_views:
            raise RefusedError(
                f"the {self.encoder} encoder sees all of --views, so --view-count needs another --encoder"
            )
        if "none" in self.augment and self.warps:
            raise RefusedError("--augment none goes with no other")
        if self.augment_schedule != "steady" and not self.warps and self.encoder != "auto":
            raise RefusedError("--augment-schedule needs --augment")
        if self.tune_backbone and not self.backbone:
            raise RefusedError("--tune-backbone needs --backbone")
        return whole
