"""Labelled pairs from the twin, for scoring. Neither their renderer nor their shapes are the generator's."""

from collections.abc import Iterator

import mujoco
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.rig.cameras import Camera
from robostage.rig.loader import Lab, load_lab
from robostage.rig.urdf import TABLE
from robostage.stereo.examples import FIRST_OBJECT, ON_SURFACE, Example, Geometry, seen_box
from robostage.twin.history import History
from robostage.twin.renderer import Renderer
from robostage.twin.sensor import Sensor
from robostage.twin.tasks.wipe import Wipe
from robostage.twin.world import World

RIG = "sim_stereo"
_SCENES_A_TABLE = 2


class _Labeller(Renderer):
    _is_labelling = False

    def _dress(self) -> None:
        for flag in mujoco.mjtRndFlag.mjRND_SEGMENT, mujoco.mjtRndFlag.mjRND_IDCOLOR:
            self._scene.flags[flag] = self._is_labelling

    def bodies(self, camera: Camera, state: Floats) -> Pixels:
        """The number of the body that each pixel shows, be it see-through. `last_depth` is then theirs."""
        self._is_labelling = True
        numbers = self.colour(camera, state, False) @ np.array([1, 256, 256**2])
        self._is_labelling = False
        bodies = np.zeros(self._scene.ngeom + 1, np.uint8)
        for geom in self._scene.geoms[: self._scene.ngeom]:
            bodies[geom.segid + 1] = self._model.geom_bodyid[geom.objid] * (geom.objtype == mujoco.mjtObj.mjOBJ_GEOM)
        return np.asarray(bodies[numbers])


def _scene(lab: Lab, world: World, task: Wipe, renderer: _Labeller, random: np.random.Generator) -> Example:
    world.reset_objects(int(random.integers(2**31)))
    world.data.qpos[:3] = lab.rig.arm.home_rad[:3] + random.uniform(-1, 1, 3) * (1.2, 0.2, 0.1)
    mujoco.mj_kinematics(world.model, world.data)
    camera = lab.rig.cameras[0].model_copy(update={"fov_deg": random.uniform(55, 69)})
    target_m, baseline_m = np.append(random.uniform((0.3, -0.1), (0.45, 0.1)), 0.03), random.uniform(0.06, 0.11)
    way = poses.rotation_from_rpy(0, -np.radians(random.uniform(30, 65)), random.uniform(-1.6, 1.6))[:, 0]
    world_from_left = poses.look_at(target_m + random.uniform(0.55, 0.9) * way, target_m, (0, 0, 1))
    (history := History()).add(0.0, world.state())
    pair = []
    for aside_m in baseline_m, 0:
        renderer.remount(camera, world_from_left @ poses.pose((aside_m, 0, 0)))
        pair.append(Sensor(renderer, camera, seed=int(random.integers(1, 2**31))).expose(history, 0.0))
    bodies, geometry = renderer.bodies(camera, world.state()), Geometry(Lens(camera.size_px, camera.matrix), baseline_m)
    depth_m = np.where(depth_mm := renderer.last_depth(camera), depth_mm / 1000, np.nan).astype(np.float32)
    heights_m = poses.apply(world_from_left, geometry.points_m(depth_m))[..., 2]
    owners, boxes = np.where((bodies == world.model.body(TABLE).id) & (abs(heights_m) < 0.002), ON_SURFACE, 0), []
    for owner, thing in enumerate([*task.things, task.sponge], FIRST_OBJECT):
        owners[is_own := bodies == world.model.body(thing.name).id] = owner
        pose = poses.inverse(world_from_left) @ world.truth.world_from(thing.name) @ poses.pose(thing.bounds_m.mean(0))
        boxes.append(seen_box(geometry.lens, is_own, "object", pose, np.ptp(thing.bounds_m, axis=0), thing.finish))
    boxes[-1] = boxes[-1]._replace(is_faint=True)  # the sponge is a plain box, which the generator has
    # The same formula turns depth into disparity.
    return Example(pair[1], pair[0], geometry, geometry.depth_m(depth_m), owners.astype(np.uint8), boxes)


def scenes(count: int, seed: int = 0) -> Iterator[Example]:
    """Up to eight things of 4 to 14 cm and the sponge, with the arm and the pair in random places."""
    lab = load_lab(RIG)
    for first in range(0, count, _SCENES_A_TABLE):
        random = np.random.default_rng([seed, first])
        task = Wipe(int(random.integers(2**31)), int(random.integers(0, 9)), (0.04, 0.08))
        world, renderer = World(lab, task=task), _Labeller(lab, lab.rig.cameras, task)
        for _ in range(min(_SCENES_A_TABLE, count - first)):
            yield _scene(lab, world, task, renderer, random)
