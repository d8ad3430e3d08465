"""Checks a take's cameras against the views that they were calibrated with."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import least_squares

from robostage import files
from robostage.calibration import features, neighbours, references, shifts
from robostage.calibration.footage import Footage, Source
from robostage.calibration.job import stills
from robostage.calibration.take_footage import open_take
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.jobs import threads
from robostage.rig.calibration import Calibrated, Calibration, other_size, read_calibration
from robostage.rig.frames import world_from_link, world_from_links
from robostage.rig.urdf import WORLD
from robostage.takes import calibrations
from robostage.takes.calibrations import CameraDrift, Drift
from robostage.takes.take import Take

LEAST_TURN_DEG, LEAST_ZOOM = 0.1, 0.004
_LEAST_SHIFT_PX = 0.3
_MAYBE_SWAPPED_DEG = 1.5
_LOOKALIKES = 3
_MOST_ZOOM = 3.0
_SAME_POSE_M, _SAME_POSE_DEG = 0.0003, 0.03


class Change(NamedTuple):
    old_from_new: Floats
    zoom: float
    shift_px: float

    @property
    def turn_deg(self) -> float:
        return float(poses.angle_deg(self.old_from_new, np.eye(4)))

    @property
    def is_zoom(self) -> bool:
        return abs(self.zoom - 1) > LEAST_ZOOM

    @property
    def matters(self) -> bool:
        return self.shift_px > _LEAST_SHIFT_PX and (self.turn_deg > LEAST_TURN_DEG or self.is_zoom)


@dataclass
class _Camera:
    name: str
    known: Calibrated
    then: Pixels
    source: Source
    now: Pixels | None = None
    change: Change | None = None
    changed_midway: bool = False
    was_put_back: Change | None = None

    @functools.cached_property
    def _background(self) -> shifts.Background:
        return shifts.Background(self.then)

    def change_to(self, grey: Pixels, search: bool = False) -> Change | None:
        """The turn and the zoom that explain how the background moved. `search` finds large ones too."""
        grey, guess = shifts.shrunk(grey), None
        if search and (guess := features.homography(features.describe(self.then), features.describe(grey))) is None:
            return None
        if not (shift := self._background.shift_to(grey, guess)).is_known:
            return None
        lens = self.known.lens.resized((grey.shape[1], grey.shape[0]))
        rays = lens.rays(shift.before_px)

        def misses_px(values: Floats) -> Floats:
            seen_px = lens.matrix[:2, 2] + np.exp(values[3]) * (
                lens.project(rays @ cv2.Rodrigues(values[:3])[0]) - lens.matrix[:2, 2]
            )
            return np.ravel(np.nan_to_num(seen_px - shift.after_px, nan=1e3))

        start = np.append(cv2.Rodrigues(poses.nearest_rotation(rays.T @ lens.rays(shift.after_px)))[0], 0.0)
        fit = least_squares(misses_px, least_squares(misses_px, start).x, loss="cauchy", f_scale=0.15)
        if abs((values := fit.x)[3]) > np.log(_MOST_ZOOM) or np.median(abs(fit.fun)) > 1 + 0.1 * shift.length_px:
            return None
        return Change(poses.pose(rotation=cv2.Rodrigues(values[:3])[0]), float(np.exp(values[3])), shift.length_px)


def check_take(take: Take) -> Drift:
    """The result is saved in the take."""
    if (path := calibrations.newest_file(take.path)) is None:
        raise RefusedError(f"{take.path} has no measured calibration. Give it one with `robostage calibration apply`")
    calibration = read_calibration(path)
    if not calibration.references:
        raise RefusedError(f"the calibration of {take.path} has no reference views, as an imported one doesn't")
    footage = open_take(take, with_arm=any(reference.joints for reference in calibration.references.values()))
    drift = Drift(calibration=path.name, cameras=check(calibration, footage))
    calibrations.drift_path(take.path).parent.mkdir(exist_ok=True)
    files.write_whole(calibrations.drift_path(take.path), drift.model_dump_json(indent=1))
    return drift


def check(calibration: Calibration, footage: Footage) -> dict[str, CameraDrift]:
    looks = dict(
        zip(footage.sources, threads.each(lambda name: _look(calibration, footage, name), footage.sources), strict=True)
    )
    cameras = [look for look in looks.values() if isinstance(look, _Camera)]
    steady = [c for c in cameras if c.change and not c.change.matters]
    witnesses = neighbours.Witnesses(
        {c.name: (c.known, c.now) for c in steady if c.known.link == WORLD and c.now is not None}
    )
    found = {
        name: CameraDrift(state="unchecked", message=f"was not checked: {why}")
        for name, why in footage.unusable.items()
    }
    for name, look in looks.items():
        if isinstance(look, CameraDrift):
            found[name] = look
        elif back := look.was_put_back:
            message = f"was {back.turn_deg:.2f} degrees off for part of the take, and was then put back"
            found[name] = CameraDrift(state="bumped", message=message, turn_deg=round(back.turn_deg, 4), midway=True)
        elif look.change and not look.change.matters:
            found[name] = CameraDrift(
                state="steady", turn_deg=round(look.change.turn_deg, 4), zoom=round(look.change.zoom, 5)
            )
        else:
            found[name] = _explain(look, cameras, witnesses, calibration)
    return dict(sorted(found.items()))


def _look(calibration: Calibration, footage: Footage, name: str) -> _Camera | CameraDrift:
    source, known, reference = footage.sources[name], calibration.cameras.get(name), calibration.references.get(name)
    if known is None or known.mount is None or reference is None or (then := references.picture(reference)) is None:
        return CameraDrift(state="unchecked", message="was not checked: the calibration has no view of it")
    if source.size_px != known.size:
        return CameraDrift(state="resized", message=other_size(source.size_px, known.size))
    camera = _Camera(name, known, then, source)
    try:
        if reference.joints is None:
            greys = [frame.grey for frame in source.glances([0.0, 0.5, 1.0])]
        elif times_s := _returns(footage, known.link, reference.joints):
            greys = [frames[0].grey for frames in source.around(sorted({times_s[0], times_s[-1]}), False) if frames]
        else:
            return CameraDrift(
                state="unchecked", message="was not checked: the arm never stood where its reference view is from"
            )
        if not greys:
            raise RefusedError("it has no frames")
        *earlier, camera.change = map(camera.change_to, greys)
        camera.now = greys[-1]
        # Someone may stand in the way as the take ends.
        for frame in source.glances([0.8, 0.9])[::-1] if not camera.change and reference.joints is None else ():
            if not camera.change and (change := camera.change_to(frame.grey)):
                camera.now, camera.change = frame.grey, change
    except RefusedError as error:
        return CameraDrift(state="unchecked", message=f"was not checked: {error}")
    if camera.change and not camera.change.matters:
        camera.was_put_back = next((change for change in earlier if change and change.matters), None)
    camera.changed_midway = any(change and not change.matters for change in earlier)
    return camera


def _returns(footage: Footage, link: str, joints: dict[str, float]) -> list[float]:
    """When the link stood where these joints put it."""
    if footage.robot is None or footage.joints is None or not len(times_s := stills(footage.joints)):
        return []
    then, now = (
        world_from_link(footage.robot, link, joints),
        world_from_links(footage.robot, footage.joints.at(times_s))[link],
    )
    is_near = np.linalg.norm(now[:, :3, 3] - then[:3, 3], axis=1) < _SAME_POSE_M
    return [float(time_s) for time_s in times_s[is_near & (poses.angle_deg(now, then) < _SAME_POSE_DEG)]]


def _lookalike(camera: _Camera, cameras: list[_Camera]) -> tuple[_Camera, Change] | None:
    """Another camera, whose reference view this one now shows."""
    now = camera.now
    assert now is not None

    def unlikeness(other: _Camera) -> float:
        a, b = (cv2.resize(grey, (32, 18), interpolation=cv2.INTER_AREA) for grey in (now, other.then))
        return -float(cv2.matchTemplate(a, b, cv2.TM_CCOEFF_NORMED)[0, 0])

    own_deg = camera.change.turn_deg if camera.change else np.inf
    others = [other for other in cameras if other is not camera and other.known.size == camera.known.size]
    for other in sorted(others, key=unlikeness)[: _LOOKALIKES * (own_deg > _MAYBE_SWAPPED_DEG)]:
        if (change := other.change_to(now)) and change.turn_deg < min(own_deg / 2, 2 * _MAYBE_SWAPPED_DEG):
            return other, change
    return None


def _place_again(
    known: Calibrated, change: Change | None, now: Pixels, witnesses: neighbours.Witnesses
) -> tuple[Floats, float, str] | None:
    """Its pose, its zoom, and what told them. Nothing did if it has not moved after all.

    Its own view tells a turn best, but takes a slide for a turn, and a step forward for a zoom. Its neighbours don't.
    """
    mount, zoom = np.array(known.link_from_camera), change.zoom if change and change.is_zoom else 1.0
    if change and not change.matters:
        return mount, 1.0, "that camera's calibration"
    mount = mount @ change.old_from_new if change else mount
    placed = witnesses.place(now, known.lens.zoomed(zoom), mount) if known.link == WORLD else None
    if placed and placed.agrees_with(mount, LEAST_TURN_DEG):
        return mount, zoom, "its reference view, and its neighbours agree" if change else ""
    if placed and zoom != 1.0 and (unzoomed := witnesses.place(now, known.lens, mount)):
        slides_m = [np.linalg.norm((each.world_from_camera - mount)[:3, 3]) for each in (placed, unzoomed)]
        # A zoom leaves it about where it was. If it has slid anyway, that is the likelier cause.
        placed, zoom = (placed, zoom) if slides_m[0] < slides_m[1] / 3 else (unzoomed, 1.0)
    if placed:
        return placed.world_from_camera, zoom, "its neighbours' views"
    return (mount, zoom, "its reference view alone, which can't tell a slide from a turn") if change else None


def _explain(
    camera: _Camera, cameras: list[_Camera], witnesses: neighbours.Witnesses, calibration: Calibration
) -> CameraDrift:
    assert camera.now is not None
    other, change = _lookalike(camera, cameras) or (camera, camera.change or camera.change_to(camera.now, search=True))
    if change and not change.matters and other is camera:
        return CameraDrift(state="steady", turn_deg=round(change.turn_deg, 4), zoom=round(change.zoom, 5))
    known = other.known
    assert known.mount is not None
    if (found := _place_again(known, change, camera.now, witnesses)) is None:
        causes = "It has moved far, or is covered or dark, or the scene has changed"
        return CameraDrift(
            state="unrecognised",
            message=f"shows nothing of its reference view{' by the end' * camera.changed_midway}. {causes}",
        )
    mount, zoom, how = found
    if not how:
        return CameraDrift(state="steady", message="looks different, but its neighbours place it where it was")
    turn_deg, slide_mm = float(poses.angle_deg(mount, known.mount)), 1000 * np.linalg.norm((mount - known.mount)[:3, 3])
    drift = CameraDrift(
        state="bumped", turn_deg=round(turn_deg, 4), slide_mm=round(float(slide_mm), 2), zoom=round(zoom, 5)
    )
    what = f"was bumped by {turn_deg:.2f} degrees" + f" and {slide_mm:.0f} mm" * bool(slide_mm)
    if other is not camera:
        drift.state, what = "swapped", f"was swapped: it shows the view of {other.name}"
    elif zoom != 1.0:
        drift.state, what = "zoomed", f"was zoomed by {zoom - 1:+.1%}"
    live_view = known.live_view.of(known.live_view.lens.zoomed(zoom)) if known.live_view else None
    unknown = dict.fromkeys(["rms_px", "position_uncertainty_m", "rotation_uncertainty_deg", "depth_error_m"])
    drift.corrected = known.moved(mount, known.lens.zoomed(zoom), live_view=live_view, **unknown)
    drift.reference = references.keep(camera.now, calibration.references[other.name].joints)
    drift.message = f"{what}{' during the take' * camera.changed_midway}. It was placed again by {how}"
    drift.midway = camera.changed_midway
    return drift
