"""What a policy's file says about itself, and whether that fits a rig."""

from typing import Literal

import numpy as np
import pydantic

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.lens import grid_px
from robostage.rig.calibration import Calibrated
from robostage.rig.cameras import Camera
from robostage.rig.loader import Lab
from robostage.stored import Stored

METADATA_KEY = "robostage"
Encoder = Literal["fixed", "arbitrary"]
Head = Literal["bc", "diffusion"]
_MOVED_M, _TURNED_DEG, _OTHER_LENS_DEG = 0.02, 1.5, 1.5
_ARBITRARY_LENS_DEG = 6.0


class View(pydantic.BaseModel):
    name: str
    calibration: Calibrated | None
    latency_s: float = 0.0
    """By which its stamps follow its exposures."""


class Card(Stored):
    joint_names: list[str] = pydantic.Field(min_length=2)
    rate_hz: float = pydantic.Field(gt=0)
    history: int = pydantic.Field(ge=1)
    chunk: int = pydantic.Field(ge=1)
    size_px: int
    encoder: Encoder
    head: Head
    sampling_steps: int
    views: list[View] = pydantic.Field(min_length=1)
    """In the order of the inputs."""
    trained_views: list[View]
    """Every camera that training drew from."""
    tasks: list[str] = pydantic.Field(default_factory=list)
    takes: int = 0
    steps: int = 0
    train_s: float = 0.0
    command: str = ""


def cameras_for(card: Card, lab: Lab, among: list[Camera]) -> list[Camera]:
    """The rig's camera for each view. An arbitrary-view policy takes any that has a lens like one that it knows."""
    if sorted(card.joint_names) != sorted(lab.robot.joint_names):
        raise RefusedError(
            f"its joints are {', '.join(card.joint_names)}, and the rig's {', '.join(lab.robot.joint_names)}"
        )
    by_name, now = {camera.name: camera for camera in among}, lab.calibration().cameras
    spare = [
        camera for camera in among if card.encoder == "arbitrary" and all(camera.name != v.name for v in card.views)
    ]
    cameras = []
    for view in card.views:
        if (camera := by_name.get(view.name) or (spare.pop(0) if spare else None)) is None:
            raise RefusedError(f"it needs a live camera {view.name}, and the rig has {', '.join(by_name) or 'none'}")
        if camera.rate_hz < 0.95 * card.rate_hz:
            raise RefusedError(f"it runs at {card.rate_hz:g} Hz, and {camera.name} at only {camera.rate_hz:g}")
        known = [
            each.calibration for each in ([view] if card.encoder == "fixed" else card.trained_views) if each.calibration
        ]
        other_deg = min((_lens_difference_deg(each, now[camera.name]) for each in known), default=0.0)
        if other_deg > (_OTHER_LENS_DEG if card.encoder == "fixed" else _ARBITRARY_LENS_DEG):
            raise RefusedError(
                f"the lens of {camera.name} is not the one that it learned from: rays differ by {other_deg:.1f} degrees"
            )
        if card.encoder == "fixed" and view.calibration and (moved := movement(view.calibration, now[camera.name])):
            raise RefusedError(f"{camera.name} {moved} since its takes were recorded. Put it back, or train again")
        cameras.append(camera)
    return cameras


def _lens_difference_deg(a: Calibrated, b: Calibrated) -> float:
    """At the same places in the two pictures, whatever their sizes."""
    rays = [each.lens.resized((64, 64)).rays(grid_px((64, 64), 5)) for each in (a, b)]
    return float(np.degrees(np.linalg.norm(rays[0] - rays[1], axis=-1).max()))


def movement(then: Calibrated, now: Calibrated) -> str:
    """Nothing if it is where it was, or if either pose is unknown."""
    if then.link != now.link:
        return f"has gone from {then.link} to {now.link}"
    if then.mount is None or now.mount is None:
        return ""
    moved_m, turned_deg = np.linalg.norm((then.mount - now.mount)[:3, 3]), poses.angle_deg(then.mount, now.mount)
    is_elsewhere = moved_m > _MOVED_M or turned_deg > _TURNED_DEG
    return f"has moved by {1000 * moved_m:.0f} mm and {turned_deg:.1f} degrees" * bool(is_elsewhere)
