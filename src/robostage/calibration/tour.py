"""Chooses the poses at which the arm shows its board to the cameras."""

import contextlib

import numpy as np

from robostage.control.planner import Planner
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.geometry.lens import Lens
from robostage.rig.cameras import Dome
from robostage.rig.frames import world_from_links
from robostage.rig.loader import Lab, joint_limits

LEAST_POSES, MOST_POSES = 8, 140
_CANDIDATES = 6000
_CLEARANCE_M = 0.03
_FACING = np.cos(np.radians(50))
_LOOKS = 8
_LOOK_RAD = 0.3


def plan_tour(lab: Lab, count: int) -> list[Floats]:
    """Joint angles, from home and back to it, each with a clear path to the next."""
    if not LEAST_POSES <= count <= MOST_POSES:
        raise RefusedError(f"poses is from {LEAST_POSES} to {MOST_POSES}")
    planner, home = Planner(lab), np.array(lab.rig.arm.home_rad)
    planner.check_home()
    random, (lower, upper) = np.random.default_rng(0), np.transpose(joint_limits(lab.rig, lab.robot))

    def clear_poses(reach_rad: Floats | float, tries: int) -> Floats:
        tried = random.uniform(
            np.maximum(home - reach_rad, lower), np.minimum(home + reach_rad, upper), (tries, len(home))
        )
        return np.asarray(tried[[planner.clearance_at(q) > _CLEARANCE_M for q in tried]])

    candidates = clear_poses(np.append(np.full(len(home) - 3, 0.9), [1.6, 1.8, np.pi]), _CANDIDATES)
    if len(candidates) < count:
        raise RefusedError(
            f"the board has too little room: {len(candidates)} poses keep it clear of the fence and the keep-outs"
        )
    left = list(candidates[_most_telling(lab, candidates, count)])
    if any(lab.robot.moves(camera.link) for camera in lab.rig.all_cameras):
        # A camera on the arm is placed by the scene, so it needs views that overlap.
        left += list(clear_poses(_LOOK_RAD, 50 * _LOOKS)[:_LOOKS])
    tour = [home]
    while left:
        goal = left.pop(int(np.argmin([np.abs(q - tour[-1]).max() for q in left])))
        with contextlib.suppress(RefusedError):
            planner.plan(tour[-1], goal)
            tour.append(goal)
    if len(tour) <= LEAST_POSES:
        raise RefusedError(f"the board has too little room: a clear path was found to only {len(tour) - 1} poses")
    return [*tour, home]


def _viewpoints(lab: Lab, middle_m: Floats) -> list[tuple[Lens, Floats]]:
    """The cameras that stand still. If the rig doesn't say where one is, it could be anywhere around."""
    standing = [camera for camera in lab.rig.all_cameras if not lab.robot.moves(camera.link)]
    known = [(Lens(c.size_px, c.matrix), mount) for c in standing if (mount := lab.mount(c)) is not None]
    if known and len(known) == len(standing):
        return known
    around = Dome(count=16, centre_m=middle_m.tolist(), radius_m=1.2, elevation_deg=(0, 75)).cameras()
    return known + [(Lens(camera.size_px, camera.matrix), np.array(camera.link_from_camera)) for camera in around]


def _most_telling(lab: Lab, candidates: Floats, count: int) -> list[int]:
    """Greedily, those that show the board to the cameras that have seen least, at places and tilts new to them."""
    assert lab.rig.board is not None
    assert lab.rig.board.place is not None
    place, half_m = lab.rig.board.place, np.divide(lab.rig.board.size_m, 2)
    boards = world_from_links(lab.robot, np.pad(candidates, [(0, 0), (0, 1)]))[place.link] @ place.link_from_board
    rim_m = 0.7 * np.array([(x, y, 0) for x in (-half_m[0], half_m[0]) for y in (-half_m[1], half_m[1])])
    worths, looks = [], []
    for lens, world_from_camera in _viewpoints(lab, boards[:, :3, 3].mean(axis=0)):
        seen = poses.inverse(world_from_camera) @ boards
        distance_m = np.linalg.norm(seen[:, :3, 3], axis=1)
        toward = seen[:, :3, 3] / distance_m[:, None]
        is_shown = lens.shows(lens.project(poses.apply(seen[:, None], rim_m))).all(axis=1)
        is_shown &= -(toward * seen[:, :3, 2]).sum(axis=1) > _FACING
        worths.append(is_shown * np.minimum(np.median(distance_m) / distance_m, 2) ** 2)
        looks.append(np.hstack([3 * toward, seen[:, :3, 2]]))
    worth, look = np.array(worths), np.array(looks)
    novelty, had, chosen = np.ones(worth.shape), np.zeros(len(worth)), list[int]()
    for _ in range(count):
        gains = (worth * novelty / (1 + had[:, None]) ** 2).sum(axis=0)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        saw = worth[:, best] > 0
        had += saw
        novelty[saw] = np.minimum(novelty[saw], np.linalg.norm(look[saw] - look[saw, best, None], axis=2))
    return chosen
