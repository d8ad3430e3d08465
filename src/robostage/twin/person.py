"""A person who does the twin's tasks with a bare hand, where no arm stands."""

import dataclasses
import itertools

import mujoco
import numpy as np

from robostage.files import share_dir
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.arm import Arm
from robostage.rig.frames import world_from_link
from robostage.rig.loader import Lab, find_beside
from robostage.rig.urdf import TOOL, WORLD, read_robot
from robostage.twin.hand import ScriptedHand
from robostage.twin.history import History
from robostage.twin.rehearsal import Rehearsal
from robostage.twin.renderer import Renderer
from robostage.twin.tasks.catalogue import Score
from robostage.twin.truth import Truth
from robostage.twin.world import World

_REST_S = 0.4
_FINGER_M, _PAD_M = 0.008, 0.005
_SKINS = np.array([(0.96, 0.76, 0.65), (0.62, 0.42, 0.3)])
# A right hand that pinches along y and points along z, in millimetres, with its points in MediaPipe's order.
_CLOSED_MM = np.array(
    [
        (-28, -52, -122),
        *[(-4, -47, -98), (6, -40, -64), (4, -26, -33), (0, -8, -5)],
        *[(0, 22, -78), (0, 41, -45), (0, 28, -21), (0, 8, -5)],
        *[(-21, 22, -84), (-24, 62, -66), (-26, 78, -46), (-27, 86, -26)],
        *[(-40, 16, -86), (-48, 56, -78), (-53, 76, -64), (-56, 90, -48)],
        *[(-57, 5, -87), (-72, 36, -86), (-80, 53, -79), (-87, 68, -70)],
    ],
    float,
)
_OPENS = np.zeros((21, 3))
_OPENS[[2, 3, 4, 6, 7, 8], 1] = -0.1, -0.3, -0.5, 0.08, 0.28, 0.5
_NAIL = np.array([0.98, 0.82, 0.8])
_FOREARM_MM = np.array([-40, -300, -230])


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / np.linalg.norm(vector))


@dataclasses.dataclass(frozen=True)
class Person:
    is_right_handed: bool
    size: float
    skin: tuple[float, ...]
    rest: tuple[float, ...]
    """From the arm's home: metres along x, y and z, and radians of yaw, pitch and roll, which the hand keeps."""

    @classmethod
    def of(cls, seed: int) -> "Person":
        random = np.random.default_rng([seed, 4])
        skin = _SKINS[0] + random.uniform() * (_SKINS[1] - _SKINS[0])
        rest = random.uniform(-1, 1, 6) * (0.03, 0.03, 0.03, 0.1, 0.2, 0.1)
        return cls(bool(random.integers(2)), random.uniform(0.92, 1.08), tuple(skin.tolist()), tuple(rest.tolist()))

    def lab_in(self, lab: Lab) -> Lab:
        """The hand takes the place of the arm, and of any camera on it."""
        home_m = world_from_link(lab.robot, TOOL, dict(zip(lab.robot.joint_names, lab.rig.arm.home_rad, strict=False)))
        rest = np.append(home_m[:3, 3], np.zeros(3)) + self.rest
        hand = Arm(driver="twin", home_rad=tuple(rest.tolist()), max_joint_speed_rad_s=3, max_tool_speed_m_s=1)
        cameras = tuple(camera for camera in lab.rig.live_cameras if camera.link == WORLD)
        rig = lab.rig.changed(arm=hand, cameras=cameras, dome=None, light=None)
        return Lab(lab.path, rig, read_robot([share_dir() / "urdf/bare_hand.urdf", find_beside(lab.path, rig.stage)]))

    def landmarks_m(self, truth: Truth) -> Floats:
        """The hand's 21, and then the elbow."""
        points_m = np.vstack([_CLOSED_MM, _CLOSED_MM[0] + _FOREARM_MM]) * self.size / 1000
        points_m[[4, 8]] = (0, -_FINGER_M, -_PAD_M), (0, _FINGER_M, -_PAD_M)
        points_m[:21] += _OPENS * truth.opening_m
        return poses.apply(truth.world_from_tool, points_m * (1, 1 if self.is_right_handed else -1, 1))

    def demonstrate(self, lab: Lab, seed: int) -> tuple[History, Score]:
        """Objects start as they do for the arm with that seed."""
        world = World(own := self.lab_in(lab), seed)
        rehearsal, hand, history, score = (
            Rehearsal(own, world),
            ScriptedHand(world.truth, seed),
            History(),
            Score(world.task),
        )
        history.light_edges, ended_s = [(-1.0, False)], np.inf
        for _ in rehearsal.work(hand):
            history.add(now_s := rehearsal.now_s, world.state())
            if rehearsal.steps % 16 == 0:
                score.update(now_s, world.truth)
            if now_s > ended_s + _REST_S:
                break
            if hand.busy:
                ended_s = now_s
            elif now_s > _REST_S and ended_s == np.inf:
                hand.demonstrate(world.task.script)
        return history, score


class PersonRenderer(Renderer):
    """Draws the states of a person's demonstration."""

    def __init__(self, lab: Lab, person: Person) -> None:
        own, self.person = person.lab_in(lab), person
        super().__init__(own, own.rig.cameras)
        self._truth = Truth(self._data, ["index_joint", "thumb_joint"])

    def landmarks_m(self, state: Floats) -> Floats:
        self._pose(state)
        return self.person.landmarks_m(self._truth)

    def _refine(self) -> None:
        self._model.vis.quality.numstacks, self._model.vis.quality.numslices = 6, 10

    def _dress(self) -> None:
        points_m, size, skin = self.person.landmarks_m(self._truth), self.person.size, np.array(self.person.skin)
        wrist_m, elbow_m = points_m[0], points_m[21]
        limbs = [(wrist_m, points_m[knuckle], 0.0125, skin) for knuckle in (5, 9, 13, 17)]
        limbs += [(wrist_m, points_m[1], 0.018, skin), (points_m[5], points_m[17], 0.011, skin)]
        # The flesh between the thumb and the finger, without which the thumb seems to have a joint too many.
        limbs += [(points_m[1], points_m[5], 0.013, skin), (points_m[2], points_m[5], 0.009, skin)]
        limbs += [(points_m[2], (wrist_m + points_m[5]) / 2, 0.012, skin)]
        for first, radii_m in [(1, (0.015, 0.0105, 0.0092)), *((n, (0.0098, 0.0088, 0.008)) for n in (5, 9, 13, 17))]:
            bones = itertools.pairwise(finger_m := points_m[first : first + 4])
            limbs += [(a, b, radius_m, skin) for (a, b), radius_m in zip(bones, radii_m, strict=True)]
            way = _unit(finger_m[3] - finger_m[2])
            back_m = 0.0035 * _unit(
                np.cross(way, np.cross(finger_m[2] - (points_m[4] + points_m[8] + 2 * wrist_m) / 4, way))
            )
            limbs += [(finger_m[3] + back_m - 0.004 * way, finger_m[3] + back_m + 0.001 * way, 0.006, _NAIL)]
        along_m = elbow_m - wrist_m
        limbs += [(wrist_m, wrist_m + 0.4 * along_m, 0.024, skin)]
        limbs += [(wrist_m + 0.4 * along_m, wrist_m + 1.5 * along_m, 0.036, np.array([0.2, 0.25, 0.4]))]
        for a_m, b_m, radius_m, rgb in limbs:
            geom, kind = self._scene.geoms[self._scene.ngeom], mujoco.mjtGeom.mjGEOM_CAPSULE
            mujoco.mjv_initGeom(geom, kind, np.zeros(3), np.zeros(3), np.zeros(9), np.append(rgb, 1).astype(np.float32))
            mujoco.mjv_connector(geom, kind, radius_m * size, a_m, b_m)
            geom.specular = 0.0
            self._scene.ngeom += 1
