"""Warps, triangulation and the study's viewpoints, each against a calculation of its own."""

import json
import math

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from support import robostage

from robostage.dataset.episode import Episode
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.lens import Lens, pinhole_matrix
from robostage.learning.action_spaces import ToolSpace
from robostage.learning.disturbances import disturbed, warp_chance
from robostage.learning.kinematics import Chain
from robostage.learning.samples import Batch
from robostage.learning.settings import Settings
from robostage.learning.triangulation import Sightlines, triangulated
from robostage.policy.optics import Optics, misplaced, optics_of
from robostage.policy.warping import KINDS
from robostage.rig.calibration import Calibrated
from robostage.rig.frames import world_from_links
from robostage.rig.loader import load_lab
from robostage.twin.evaluation import series
from robostage.twin.stage_maps import draw_map
from robostage.twin.trials import Outcome, Trial
from robostage.twin.viewpoints import STUDIES, TRAINING_SETS
from robostage.twin.world import World

LENS = Lens((640, 480), pinhole_matrix((640, 480), 60), np.array([-0.12, 0.1, 0.001, 0, 0]))


def pixel_of(world_from_camera, point_m):
    inside = poses.apply(poses.inverse(world_from_camera), point_m)
    return cv2.projectPoints(inside[None], np.zeros(3), np.zeros(3), LENS.matrix, LENS.distortion)[0].ravel()


@pytest.mark.parametrize("kind", [*KINDS, "all"])
def test_a_warp_moves_every_frame_of_a_take_its_marks_and_its_rays_as_one(kind):
    point_m = np.array([0.2, -0.15, 1.0])
    place = (pixel_of(np.eye(4), point_m) + 0.5) / LENS.size_px * 2 - 1
    places = np.stack(np.meshgrid(*[(np.arange(128) + 0.5) / 64 - 1] * 2), -1)
    frame = (255 * np.exp(-np.square(places - place).sum(-1, keepdims=True) / 0.002)).astype(np.uint8).repeat(3, -1)
    optics = Optics(
        *(
            np.tile(part, (3, *[1] * part.ndim))
            for part in optics_of([Calibrated.of(LENS).moved(np.eye(4))], 128, ["link_base"])
        )
    )
    batch = Batch(
        np.tile(frame, (3, 1, 2, 1, 1, 1)), *[None] * 3, np.tile(place, (3, 1, 1, 1)), np.array([[7], [7], [8]]), optics
    )
    batch = disturbed(
        batch, Settings(encoder="keypoints", augment=(kind,), augment_chance=1), 0, np.random.default_rng(1)
    )
    assert (batch.frames[:2] == batch.frames[0, 0, 0]).all()
    assert (batch.frames[2] != batch.frames[0]).any()
    assert np.abs(batch.marks - place).max() > 0.01
    for frames, mark, rays in zip(batch.frames[:, 0], batch.marks[:, 0, 0], batch.optics.rays[:, 0], strict=True):
        assert np.average(places, (0, 1), frames[0, ..., 0]) == pytest.approx(mark, abs=0.004)
        ray = cv2.getRectSubPix(rays, (1, 1), tuple(16 * (mark + 1) - 0.5))[0, 0]
        assert ray / ray[2] == pytest.approx(point_m, abs=0.002)


def test_the_curriculum_ends_clean_and_annealing_fades():
    def chances(schedule):
        return [warp_chance(Settings(augment_schedule=schedule), progress) for progress in (0, 0.5, 0.8, 1)]

    assert (chances("steady"), chances("curriculum")) == ([0.5] * 4, [0.5, 0.5, 0, 0])
    assert chances("annealed") == pytest.approx([0.5, 0.25, 0.048, 0], abs=0.001)


@pytest.mark.parametrize("fourth", ["agrees", "is blocked", "sees another object", "is lost"])
def test_a_point_is_triangulated_whatever_one_view_makes_of_it(fourth):
    point_m, other_m = np.array([0.05, -0.12, 0.02]), np.array([-0.1, 0.15, 0.02])
    mounts = [poses.look_at((math.cos(a), math.sin(a), 0.7), (0, 0, 0), (0, 0, 1)) for a in (0, 1, 2.5, 4.5)]
    mounts, cells = mounts[: 3 if fourth == "is lost" else 4], np.stack(np.meshgrid(*[np.arange(32) + 0.5] * 2), -1)

    def heat(mount, at_m):
        return (
            np.exp(-np.square(cells - (pixel_of(mount, at_m) + 0.5) / LENS.size_px * 32).sum(-1) / 0.8).ravel() + 1e-6
        )

    maps = [heat(mount, point_m) + 0.3 * heat(mount, other_m) for mount in mounts]
    maps[3:] = {"is blocked": [np.ones(1024)], "sees another object": [heat(mounts[-1], other_m)]}.get(fourth, maps[3:])
    rays = optics_of([Calibrated.of(LENS).moved(each) for each in mounts], 128, ["link_base"]).rays
    rays = np.array([own @ mount[:3, :3].T for own, mount in zip(rays, mounts, strict=True)])
    lines = Sightlines(
        torch.tensor(10 * np.array(mounts)[None, :, :3, 3]).float(),
        torch.tensor(rays[None]).float(),
        None,
        None,
        torch.zeros(1, 3),
    )
    points, agreement = triangulated(torch.tensor(np.log(maps)).float().log_softmax(-1)[None, :, None], lines)
    assert points[0, 0].numpy() / 10 == pytest.approx(point_m, abs=0.002)
    assert (agreement[0, :, 0] > 0.3).sum() == 3 + (fourth == "agrees")


def test_tool_poses_turn_back_into_the_joints_that_gave_them(any_lab):
    names, random = any_lab.robot.joint_names, np.random.default_rng(0)
    now = np.append(any_lab.rig.arm.home_rad, 0.05) + random.uniform(-0.2, 0.2, (5, len(names)))
    commanded = now[:, None] + random.uniform(-0.3, 0.3, (5, 4, len(names)))
    space, start = ToolSpace(Chain(any_lab.robot, names)), torch.tensor(now).float()
    encoded = space.encode(torch.tensor(commanded).float(), start)
    back = space.decode(encoded, start).numpy() + (now * (np.array(names) != "gripper"))[:, None]
    made, wanted = (world_from_links(any_lab.robot, each.reshape(20, -1))["link_tcp"] for each in (back, commanded))
    assert made == pytest.approx(wanted, abs=1e-4)
    assert back[..., -1] == pytest.approx(commanded[..., -1], abs=1e-6)
    assert space.decode(encoded + 50, start)[..., :-1].abs().max() < 2.51  # far out of reach


def test_a_calibration_error_is_as_large_as_it_is_said_to_be():
    mounts = np.tile(poses.look_at((1, 2, 3), (0, 0, 0), (0, 0, 1)), (6, 1, 1))
    told = misplaced(mounts, 0.005, math.radians(0.5), np.random.default_rng(0))
    assert np.linalg.norm((told - mounts)[:, :3, 3], axis=1) == pytest.approx(0.005)
    assert np.degrees(Rotation.from_matrix(told[:, :3, :3] @ mounts[0, :3, :3].T).magnitude()) == pytest.approx(0.5)


def test_the_studys_grids_have_its_extents(lab):
    camera, _, wrist = lab.rig.live_cameras
    centre_m, old = np.array(camera.look_at_m), camera.link_from_camera
    slides = np.array([each.old_from_new(camera) for each in STUDIES["translation"]])
    assert slides[:, :3, :3] == pytest.approx(np.tile(np.eye(3), (25, 1, 1)))
    assert (slides[0, :3, 3], slides[-1, :3, 3]) == (pytest.approx([-0.15, 0.1, 0]), pytest.approx([0.15, -0.1, 0]))
    cap = np.array([old @ each.old_from_new(camera) for each in STUDIES["rotation"]])
    assert cap[:, :3, 3] + cap[:, :3, 2] * math.dist(old[:3, 3], centre_m) == pytest.approx(np.tile(centre_m, (64, 1)))
    assert np.degrees(np.arccos((cap[:, :3, 2] @ old[:3, 2]).clip(max=1))) == pytest.approx(
        np.linspace(0, 25, 8).repeat(8), abs=0.001
    )
    assert cap[-8:, 2, 3].argmax() == 2
    assert ({each[:2] for each in STUDIES["both"]}, set(TRAINING_SETS["cap"])) == (
        {each[:2] for each in STUDIES["translation"]},
        set(STUDIES["rotation"]),
    )
    assert STUDIES["both"][-1].old_from_new(wrist) == pytest.approx(np.eye(4))


def test_objects_start_on_the_side_that_is_asked_for():
    lab = load_lab("sim4", task="pick_place")
    world, starts_m = World(lab), []
    for seed in range(12):
        world.reset_objects(seed, "left" if seed < 6 else "right")
        starts_m.append(world.data.body("block").xpos[1])
    assert np.sign(starts_m).tolist() == [1] * 6 + [-1] * 6
    with pytest.raises(RefusedError, match="never starts on the right"):
        World(load_lab("sim4", task="slippers"), 0, "right")


def test_a_take_from_another_viewpoint_says_where_its_cameras_were(tmp_path):
    options = "--takes", 1, "--seed", 4, "--rig", "sim4", "--viewpoints", "five", "--side", "right", "--json"
    result = robostage("simulate", "pick_place", "--out", tmp_path, *options, timeout=390)
    assert result.returncode == 0, result.stderr
    episode, camera = Episode(json.loads(result.stdout)[0]["path"]), load_lab("sim4").rig.cameras[0]
    pose = episode.world_from_camera(camera.name)[0]
    assert (poses.inverse(camera.link_from_camera) @ pose)[:3, 3] == pytest.approx([0.1, -0.075, 0])
    block_m = World(load_lab("sim4", task="pick_place"), 4, "right").data.body("block").xpos
    column, row = episode.lens(camera.name).project(poses.apply(poses.inverse(pose), block_m)).round().astype(int)
    red, green, _ = episode.frame(camera.name, 0).pixels[row, column].astype(int)
    assert red > 2 * green


def test_a_map_shows_each_stage_where_it_happened(tmp_path):
    trials = series(Trial("", "", "", 0), 30, "translation")
    stages = ["miss" if t.viewpoint.right_m > 0.1 else "grasp" if t.viewpoint.up_m > 0.06 else "place" for t in trials]
    draw_map(
        tmp_path / "map.png", "$a_$", [(t, Outcome(s, 0, 0, 0, (0, 0))) for t, s in zip(trials, stages, strict=True)]
    )
    blue, green, red = cv2.imread(str(tmp_path / "map.png"))[:-60].astype(int).transpose(2, 0, 1)
    miss, grasp, place = (np.argwhere(each) for each in (red > green + 100, green > blue + 100, green > red + 70))
    assert (len(trials), len(miss) / len(place), len(grasp) / len(place)) == pytest.approx(
        (50, 5 / 16, 4 / 16), abs=0.03
    )
    assert (miss[:, 1].min() >= place[:, 1].max(), grasp[:, 0].max() <= place[:, 0].min()) == (True, True)
