"""What a policy's file says about itself, and whether that fits a rig."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pydantic

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.lens import grid_px
from robostage.policy.warping import Kind
from robostage.rig.calibration import Calibrated, Calibration
from robostage.rig.cameras import Camera
from robostage.rig.loader import Lab
from robostage.stored import Stored

METADATA_KEY = "robostage"
Encoder = Literal["fixed", "arbitrary", "keypoints", "rays"]
CALIBRATED = "keypoints", "rays"
Head = Literal["bc", "diffusion", "act"]
_MOVED_M, _TURNED_DEG = 0.02, 1.5
_LENS_DEG = {"fixed": 1.5, "arbitrary": 6.0, "keypoints": 15.0, "rays": 15.0}
LEAST_VIEWS = 2
"""That a calibration-aware policy runs on, if it learned from more."""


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
    links: list[str] = pydantic.Field(default_factory=list)
    """Those that a calibration-aware policy can place a camera on."""
    warps: tuple[Kind, ...] = ()
    """Of the pictures that it learned from."""

    @property
    def is_calibrated(self) -> bool:
        return self.encoder in CALIBRATED


def cameras_for(card: Card, lab: Lab, among: list[Camera], names: Sequence[str] = ()) -> list[Camera]:
    """The rig's camera for each view: those of `names`, or else its own, or for most encoders any others."""
    if sorted(card.joint_names) != sorted(lab.robot.joint_names):
        raise RefusedError(
            f"its joints are {', '.join(card.joint_names)}, and the rig's {', '.join(lab.robot.joint_names)}"
        )
    by_name, own = {camera.name: camera for camera in among}, [view.name for view in card.views]
    if not names and card.encoder != "fixed":
        # A camera on the arm sees quite another picture than one that stands still.
        links = {view.calibration.link for view in card.trained_views if view.calibration}
        spare = (name for name, each in by_name.items() if name not in own and (not links or each.link in links))
        names = [name if name in by_name else next(spare, name) for name in own]
        there = [name for name in names if name in by_name]
        names = there if card.is_calibrated and len(there) >= LEAST_VIEWS else names
    names, least = names or own, min(len(own), LEAST_VIEWS)
    if len(set(names)) < len(names) or (len(names) < least if card.is_calibrated else len(names) != len(own)):
        raise RefusedError(f"it needs {f'{least} or more' if card.is_calibrated else len(own)} different cameras")
    if lacking := [name for name in names if name not in by_name]:
        raise RefusedError(f"it needs a live camera {lacking[0]}, and the rig has {', '.join(by_name) or 'none'}")
    calibration = lab.calibration()
    for number, name in enumerate(names):
        learned = [
            v.calibration
            for v in card.trained_views
            if v.calibration and (card.encoder != "fixed" or v.name == own[number])
        ]
        _check_camera(card, by_name[name], calibration, learned)
    return [by_name[name] for name in names]


def _check_camera(card: Card, camera: Camera, calibration: Calibration, learned: list[Calibrated]) -> None:
    now = calibration.cameras[camera.name]
    now = now if calibration.anchored else now.moved(None)
    if camera.rate_hz < 0.95 * card.rate_hz:
        raise RefusedError(f"it runs at {card.rate_hz:g} Hz, and {camera.name} at only {camera.rate_hz:g}")
    if (other_deg := min((_lens_difference_deg(each, now) for each in learned), default=0.0)) > _LENS_DEG[card.encoder]:
        raise RefusedError(
            f"the lens of {camera.name} is not the one that it learned from: rays differ by {other_deg:.1f} degrees"
        )
    if card.encoder == "fixed" and learned and all(moves := [movement(each, now) for each in learned]):
        raise RefusedError(f"{camera.name} {moves[-1]} since its takes were recorded. Put it back, or train again")
    if card.is_calibrated:
        if now.mount is None or not (now.measured or camera.simulated):
            raise RefusedError(
                f"it needs the pose of {camera.name} in the arm's frame. Run `robostage launch calibrate`"
            )
        if now.link not in card.links:
            raise RefusedError(f"{camera.name} is on {now.link}, and it knows only {', '.join(card.links)}")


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
