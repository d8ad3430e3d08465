"""Tracking, retargeting and robot video, against the twin's truth."""

import itertools

import av
import numpy as np
import pytest
from phone_files import ROOM_FROM_WORLD, seen_in
from scipy.spatial.transform import Rotation
from support import shared

from robostage.control.reach import COLLIDES, OUT_OF_REACH, Reach
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.hands import lifting, placement
from robostage.hands.arm_painter import ArmPainter
from robostage.hands.filling import filled
from robostage.hands.key_poses import keys_of
from robostage.hands.landmarks import Landmarker
from robostage.hands.live import LiveArm
from robostage.hands.masks import hand_mask
from robostage.hands.recording import Shot
from robostage.hands.retargeting import retarget
from robostage.hands.skeleton import Grip, grip_of
from robostage.hands.tracking import Tracker, path_of
from robostage.rig.loader import load_lab
from robostage.twin.optics import true_lens
from robostage.twin.person import Person, PersonRenderer
from robostage.twin.renderer import Renderer
from robostage.twin.world import World

DOWN = np.diag([1.0, -1, -1])
NOTHING = np.zeros((0, 3))


def shot_of(renderer, camera, state, pose=None):
    renderer.remount(camera, pose := camera.link_from_camera if pose is None else pose)
    return Shot(
        camera.name, true_lens(camera), pose, renderer.colour(camera, state, False), renderer.last_depth(camera)
    )


class Scene:
    def __init__(self, seed):
        self.lab, self.person = load_lab("sim_hands", task="pick_up"), Person.of(seed)
        self.history, self.renderer = self.person.demonstrate(self.lab, seed)[0], PersonRenderer(self.lab, self.person)

    def shots(self, time_s, pose=None):
        return [shot_of(self.renderer, each, self.history.state_at(time_s), pose) for each in self.lab.rig.cameras]

    def hand(self, time_s):
        return self.renderer.landmarks_m(self.history.state_at(time_s))[:21]

    def without_hand(self, time_s, pose=None):
        return shot_of(
            Renderer(self.person.lab_in(self.lab), self.lab.rig.cameras),
            self.lab.rig.cameras[0],
            self.history.state_at(time_s),
            pose,
        )


@pytest.fixture(scope="module")
def scene():
    return Scene(0)


@pytest.fixture(scope="module")
def reach():
    return Reach(load_lab("hands"))


def test_the_model_follows_a_real_right_hand_and_takes_its_mirror_image_for_a_left_one():
    with av.open(shared("data/hand/human_hand_video.mp4")) as movie:
        frames = [each.to_ndarray(format="rgb24") for each in itertools.islice(movie.decode(video=0), 95, 105)]
    landmarker, mirrored = Landmarker(), Landmarker()
    for rgb in frames:
        (hand,), (other,) = landmarker(rgb), mirrored(rgb[:, ::-1].copy())
        assert (hand.is_right, other.is_right) == (True, False)
        assert np.abs(hand.pixels - (other.pixels * (-1, 1) + (1279, 0))).mean() < 8
    assert len(Landmarker()(np.hstack([rgb[:, 450:1050], rgb[:, 1050:450:-1]]))) == 2
    assert Landmarker()(rgb[:, :500].copy()) == []


@pytest.mark.parametrize("seed", [0, 5])
def test_depth_with_holes_or_two_cameras_without_give_either_hands_pose_and_pinch(seed):
    scene = Scene(seed)
    assert scene.person.is_right_handed == (seed == 0)
    shots, truth_m = scene.shots(1.2), scene.hand(1.2)
    holes = np.kron(np.random.default_rng(0).random((60, 80)) < 0.3, np.ones((6, 6), bool))
    tool = scene.renderer._truth.world_from_tool
    for some, within_m in (
        ([shots[0]._replace(depth_mm=shots[0].depth_mm * ~holes)], 0.012),
        ([s._replace(depth_mm=None) for s in shots], 0.002),
    ):
        found, width_m = grip_of(lifting.lift([(shot, [seen_in(shot, truth_m)]) for shot in some]))
        assert np.linalg.norm((found - tool)[:3, 3]) < within_m
        assert min(abs(np.diag(found[:3, :3].T @ tool[:3, :3]))) > np.cos(np.radians(15))
        assert width_m == pytest.approx(0.085 + 0.016, abs=within_m + 0.002)


def test_a_hand_that_cannot_be_placed_has_a_cause(scene):
    (left, right), hand_m = scene.shots(1.2), scene.hand(1.2)
    seen = seen_in(left, hand_m)
    assert lifting.lift([(left, [])]) == lifting.NO_HAND
    assert lifting.lift([(left, [seen, seen])]) == lifting.TWO_HANDS
    for depth_mm in None, 0 * left.depth_mm, np.full_like(left.depth_mm, 1600):
        assert lifting.lift([(left._replace(depth_mm=depth_mm), [seen])]) == lifting.NO_DEPTH
    flat = [shot._replace(depth_mm=None) for shot in (left, right)]
    assert lifting.AT_ODDS in lifting.lift(
        [(flat[0], [seen]), (flat[1], [seen_in(right, hand_m + np.array([0, 0, 0.15]))])]
    )
    other = seen_in(left, hand_m + 0.2)._replace(is_right=False)
    assert abs(Tracker(lambda *_: [other, seen], "right")(0.0, [left]) - hand_m).mean() < 0.01


def test_a_short_loss_is_bridged_and_a_long_one_is_refused_with_its_frames(scene):
    times_s = np.arange(120) / 30
    found = [scene.hand(time_s) for time_s in times_s]
    path = path_of(times_s, [lifting.NO_HAND if n < 15 or 30 <= n < 36 else each for n, each in enumerate(found)], {15})
    assert (path.first, [each[:2] for each in path.bridged]) == (15, [(30, 35)])
    assert np.abs(path.landmarks_m - found[15:]).max() < 0.015
    for frames, cause in (
        (range(30, 50), lifting.NO_HAND),
        (range(100, 120), lifting.NO_DEPTH),
        (range(60, 120), lifting.NO_HAND),
        (range(120), lifting.NO_HAND),
    ):
        with pytest.raises(RefusedError, match=f"frames {frames[0]} to {frames[-1]} .*{cause}"):
            path_of(times_s, [cause if n in frames else each for n, each in enumerate(found)])


@pytest.mark.parametrize(
    ("widths_mm", "openings_mm"),
    [
        ((100, 90, 60, 56, 74, 60, 95), (85, 85, 15, 11, 11, 11, 85)),  # hidden fingertips seem to part
        ((50, 30), (85, 0)),
        ((140, 110, 130), (85, 85, 85)),
    ],
)
def test_only_a_clear_change_of_the_pinch_changes_the_grip(widths_mm, openings_mm):
    grip = Grip(0.085)
    openings_m = [grip.opening_m(frame / 30, each / 1000) for frame, each in enumerate(np.repeat(widths_mm, 10))]
    assert np.multiply(openings_m[9::10], 1000) == pytest.approx(openings_mm)


def test_a_motion_with_no_pause_has_its_corners_for_key_poses():
    corners_m, times_s = np.array([(0.3, 0, 0.25), (0.3, 0, 0.05), (0.5, 0, 0.05), (0.5, 0, 0.25)]), np.arange(61) / 30
    path_m = np.transpose([np.interp(times_s, np.linspace(0, 2, 4), each) for each in corners_m.T])
    keys = keys_of(times_s, np.array([poses.pose(each, DOWN) for each in path_m]), np.zeros(61))
    assert np.array([each.world_from_tool[:3, 3] for each in keys]) == pytest.approx(corners_m, abs=0.011)


def test_key_poses_are_the_pauses_and_the_changes_of_grip():
    times_s, knots_s = np.arange(150) / 30, [0, 0.4, 1.2, 1.6, 2.2, 3.2, 4.4, 5]
    z_m, x_m = (
        np.interp(times_s, knots_s, [0.3, 0.3, 0.1, 0.1, 0.02, 0.02, 0.3, 0.3]),
        np.interp(times_s, [3.2, 4.4], [0.4, 0.2]),
    )
    noise_m = np.random.default_rng(0).normal(0, 0.001, (150, 3))
    tools = np.array([poses.pose(each, DOWN) for each in np.column_stack([x_m, 0 * x_m, z_m]) + noise_m])
    keys = keys_of(times_s, tools, np.interp(times_s, [2.5, 2.9], [0.085, 0.02]))
    found = [(each.world_from_tool[2, 3], each.opening_m) for each in keys]
    assert np.array(found) == pytest.approx(
        np.array([(0.3, 0.085), (0.1, 0.085), (0.02, 0.02), (0.3, 0.02)]), abs=0.005
    )


def moved_path(scene, shifts_m):
    return path_of(np.arange(len(shifts_m)) / 30, [scene.hand(0.0) + each for each in shifts_m])


def test_a_fast_hand_is_followed_within_the_arms_limits_and_its_video_waits(scene, reach):
    path = moved_path(scene, np.outer(np.interp(np.arange(40), [10, 18], [0, 1]), (0, 0.35, 0)))
    motion, _ = retarget(reach, path, lambda _: NOTHING, False, False)
    tools_m = np.array([reach.tool_at(each)[:3, 3] for each in motion.commands])
    assert np.linalg.norm(np.diff(tools_m, axis=0), axis=1).max() * 250 < 0.61
    hand_m = path.grips(0.085)[0][:, 1, 3]
    assert np.abs(np.interp(motion.frames, np.arange(40), hand_m) - tools_m[:, 1])[motion.frames > 0].max() < 0.032


def wall_m(y_m, height_m=0.3):
    return np.array(list(itertools.product(np.arange(0.3, 0.5, 0.01), [y_m], np.arange(0.02, height_m, 0.01))))


def test_frames_out_of_reach_or_in_the_scene_are_refused_but_a_far_start_is_only_left_out(scene, reach):
    far = np.outer(np.interp(np.arange(60), [10, 25, 35, 50], [0, 1, 1, 0]), (0.6, 0, 0))
    with pytest.raises(RefusedError, match=rf"frames [12]\d to [34]\d .*({OUT_OF_REACH}|fence)"):
        retarget(reach, moved_path(scene, far), lambda _: NOTHING, False, False)
    motion, left_out = retarget(reach, moved_path(scene, [*far[33:], *far[:10]]), lambda _: NOTHING, False, False)
    assert (left_out[0].first, motion.frames[0]) == (0, left_out[0].last + 1)
    pushed = moved_path(scene, [*far[:10], *far[:27]])
    with pytest.raises(RefusedError, match=r"to 36"):  # there it touches something
        retarget(reach, pushed, lambda _: pushed.landmarks_m[-1], False, False)
    with pytest.raises(RefusedError, match=COLLIDES):
        retarget(reach, moved_path(scene, far[:, [1, 0, 2]] / 3), lambda _: wall_m(0.17, 0.45), False, False)


def test_a_route_is_straight_where_it_can_be_and_else_goes_around(reach):
    start, goal = (reach.solve(reach.home, poses.pose((0.4, y_m, 0.05), DOWN), 0.085)[0] for y_m in (-0.25, 0.25))

    def tool_path_m(scan_m):
        legs = itertools.pairwise(reach.route(start, goal, scan_m))
        return np.array([reach.tool_at(each)[:3, 3] for leg in legs for each in np.linspace(*leg, 30)])

    assert np.abs(tool_path_m(NOTHING)[:, [0, 2]] - (0.4, 0.05)).max() < 0.004
    around_m = tool_path_m(wall := wall_m(0.0, 0.15))
    assert np.linalg.norm(around_m[:, None] - wall, axis=2).min() > 0.015
    assert np.linalg.norm(tool_path_m(near := wall_m(0.16, 0.14))[:, None] - near, axis=2).min() > 0.015
    assert around_m[-1] == pytest.approx((0.4, 0.25, 0.05), abs=0.001)


def test_the_hand_and_arm_are_masked_and_filled_from_a_camera_elsewhere_and_the_block_stays(scene):
    shot, bare = scene.shots(2.9)[0], scene.without_hand(2.9)
    mask, is_hand = hand_mask(shot, scene.hand(2.9)), shot.depth_mm + 15 < bare.depth_mm
    is_block = (shot.rgb[..., 0] > 3 * shot.rgb[..., 1].astype(int)) & ~is_hand
    assert (mask[is_hand].mean(), mask.sum() / is_hand.sum()) == (
        pytest.approx(1, abs=0.01),
        pytest.approx(1.3, abs=0.3),
    )
    assert mask[is_block].mean() < 0.5
    other = scene.without_hand(2.9, poses.pose((0, -0.08, 0.03)) @ shot.world_from_camera)
    empty = filled(shot, mask, [(other, np.zeros_like(mask))])
    assert np.abs(empty.rgb.astype(int) - bare.rgb)[is_hand].mean() < 5
    assert np.median(np.abs(empty.depth_mm.astype(int) - bare.depth_mm)[is_hand]) < 5


def test_the_drawn_arm_is_where_the_twins_is_and_behind_what_is_nearer(scene, reach):
    world, camera = World(scene.lab), scene.lab.rig.cameras[0]
    joints = reach.solve(reach.home, poses.pose(world.task.object_m(world.truth), DOWN), 0.085)[0]
    world.data.qpos[:6] = joints[:6]
    real, bare = shot_of(Renderer(scene.lab, [camera]), camera, world.state()), scene.without_hand(0.0)
    drawn = ArmPainter(reach.lab, [bare]).painted(bare, joints)
    assert (abs(real.depth_mm.astype(int) - bare.depth_mm) > 5).mean() > 0.05
    assert (abs(real.depth_mm.astype(int) - drawn.depth_mm) > 5).mean() < 0.002


def test_the_table_is_found_with_or_without_gravity_and_a_board_gives_the_base(scene):
    shot = scene.shots(0.0)[0].placed(ROOM_FROM_WORLD)
    for up in None, np.array([0, 1.0, 0]):
        table_from_world = placement.table_from_room([shot], up) @ ROOM_FROM_WORLD
        assert table_from_world[2] == pytest.approx((0, 0, 1, 0), abs=0.003)
    lab = load_lab("sim_hands", board="table")
    above = poses.look_at(
        np.add(lab.rig.board.place.centre_m, (0.25, 0.1, 0.5)), lab.rig.board.place.centre_m, (0, 0, 1)
    )
    shot = shot_of(Renderer(lab, lab.rig.cameras), lab.rig.cameras[0], World(lab).state(), above).placed(
        ROOM_FROM_WORLD
    )
    assert placement.base_from_room([shot], lab.rig.board) @ ROOM_FROM_WORLD == pytest.approx(np.eye(4), abs=0.01)
    assert placement.base_from_room(scene.shots(0.0), lab.rig.board) is None


def test_live_an_unposed_camera_gets_an_arm_on_its_table_and_a_click_moves_that(scene, reach):
    true = scene.shots(0.0)[0]
    arm = LiveArm(reach, Tracker(lambda *_: []), False, None, False)
    shots = [true._replace(world_from_camera=np.eye(4))]
    arm.see(0.0, shots, reach.home)
    assert arm.problem == lifting.NO_HAND
    arm.point("left", true.pixels_of(np.array([0.05, -0.1, 0.0]))[0] / (479, 359))
    arm.place()
    twin_from_base = true.world_from_camera @ poses.inverse(arm.world_from_room)
    assert twin_from_base[:3, 3] == pytest.approx((0.05, -0.1, 0), abs=0.01)
    assert Rotation.from_matrix(twin_from_base[:3, :3]).as_rotvec()[:2] == pytest.approx((0, 0), abs=0.01)
    arm.see(0.1, shots, reach.home)
    assert arm.point("left", (0.5, 0.01))
    picture = arm.see(0.2, shots, reach.home)["left"].astype(int)
    assert (picture[20:, :, 0] > 2 * picture[20:, :, 1]).mean() > 0.01
    with pytest.raises(RefusedError):
        arm.go()
