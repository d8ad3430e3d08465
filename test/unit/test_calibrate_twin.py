"""Calibration from takes of the twin, what it feeds, and the drift check."""

import json
import shutil
from functools import partial

import cv2
import numpy as np
import pycolmap
import pytest
import yaml
from board_support import write_video
from support import list_takes, robostage, sim_rig

from robostage.calibration import colmap, exchange, ros_yaml, solve, take_footage
from robostage.calibration.drift import check_take
from robostage.calibration.outline import arm_mask
from robostage.calibration.tour import plan_tour
from robostage.control.planner import Planner
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.lens import Lens, grid_px
from robostage.rig.calibration import Calibrated, Calibration, read_calibration
from robostage.rig.frames import world_from_link
from robostage.rig.loader import load_lab
from robostage.takes.calibrations import read_drift
from robostage.takes.take import Record, Take
from robostage.twin.optics import true_lens
from robostage.twin.renderer import Renderer
from robostage.twin.scene import true_link_from_camera
from robostage.twin.staging import moved, stage_take
from robostage.twin.world import World

SIM = load_lab("sim").rig
HOME = np.array(SIM.arm.home_rad)
ASIDE = HOME + np.array([0.5, 0.2, -0.3, 0.2, 0.1, 0.5])
FRONT, _, WRIST = (camera.model_copy(update={"rate_hz": 4.0}) for camera in SIM.cameras)
DOME = SIM.dome.model_copy(update={"count": 50, "size_px": (640, 360), "elevation_deg": (25, 70)}).cameras()
ARC = sorted(DOME, key=lambda camera: -camera.position_m[0])[:12]
CAMERAS = [FRONT, WRIST, *ARC]


def lab_of(folder, cameras, board=None, **changes):
    rig = sim_rig() | {"dome": None, "cameras": [camera.model_dump(mode="json") for camera in cameras]}
    (folder / "rig.yaml").write_text(yaml.safe_dump(rig | changes))
    return load_lab(folder / "rig.yaml", board)


def calibrate(take, board):
    footage = take_footage.open_take(take)
    return solve.calibrate(footage, board, partial(take_footage.set_clocks, footage, take)).calibration


def errors(calibration, cameras):
    """Millimetres and degrees."""
    pairs = [(calibration.cameras[camera.name].mount, true_link_from_camera(camera)) for camera in cameras]
    return np.array([(1000 * np.linalg.norm((a - b)[:3, 3]), poses.angle_deg(a, b)) for a, b in pairs]).T


def turn(degrees, position_m=(0, 0, 0)):
    return poses.pose(position_m, cv2.Rodrigues(np.radians(degrees))[0])


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    away = ARC[0].model_copy(update={"name": "ceiling", "look_at_m": (3.0, 0.0, 3.0)})
    lab = lab_of(folder, [*CAMERAS, away], "table")
    take = stage_take(lab, folder / "takes", [HOME])
    take_footage.live_view_folder(take).mkdir()
    live_view = Renderer(lab, ARC[:1]).colour(ARC[0], World(lab).state(), False, live_view=True)
    cv2.imwrite(str(take_footage.live_view_folder(take) / f"{ARC[0].name}.jpg"), live_view[20:, 50:-50, ::-1])
    result = robostage("calibrate", take.path, "--out", folder / "calibration.json")
    assert "ceiling: too little of its view matches any other camera's, and it doesn't see the board" in result.stderr
    return take, folder / "calibration.json"


def test_a_static_scene_puts_every_camera_in_the_arms_frame(scene):
    found = read_calibration(scene[1])
    position_mm, rotation_deg = errors(found, CAMERAS)
    assert (found.source, found.anchored, list(found.unplaced)) == ("scene", True, ["ceiling"])
    assert position_mm.max() < 3
    assert rotation_deg.max() < 0.25
    assert (found.cameras["wrist"].link, found.cameras["wrist"].world_from_camera) == ("link6", None)
    assert abs(found.cameras["front"].depth_error_m) < 0.003
    assert int(found.notes[0].split()[0]) < 15 * 14 / 2


def test_a_live_view_has_its_own_intrinsics(scene):
    camera = read_calibration(scene[1]).cameras[ARC[0].name]
    pixels = grid_px((400, 200), 5) + 100
    rays = camera.lens.rays(true_lens(ARC[0]).project(true_lens(ARC[0], live_view=True).rays(pixels)))
    assert camera.live_view.size == (540, 340)
    assert np.abs(camera.live_view.lens.project(rays) + np.array([50, 20]) - pixels).max() < 0.2


def test_depth_shows_that_a_board_was_printed_too_small(scene):
    board = load_lab("sim", "table").rig.board
    with pytest.raises(RefusedError, match=r"by the depth cameras, a square is about 0\.054"):
        calibrate(scene[0], board.model_copy(update={"square_m": 0.06, "marker_m": 0.042 * 0.06 / 0.054}))


def test_the_arms_outline_is_where_the_renderer_draws_the_arm(lab):
    renderer, world, masks = Renderer(lab, [FRONT]), World(lab), []
    depths = []
    for turn_rad in 0.9, -0.9:
        world.data.joint("joint1").qpos = turn_rad
        renderer.colour(FRONT, world.state(), False)
        depths.append(renderer.last_depth(FRONT).astype(int))
        masks.append(
            arm_mask(
                lab.robot, np.array([turn_rad, *HOME[1:], 0.085]), true_lens(FRONT), "link_base", FRONT.link_from_camera
            )
        )
    nearer, outlined = (depths[0] < depths[1] - 20) & (masks[1] == 0), (masks[0] > 0) & (masks[1] == 0)
    assert (nearer & outlined).sum() > 0.85 * (nearer | outlined).sum() > 500


@pytest.fixture(scope="module")
def hand_eye(tmp_path_factory):
    """Two cameras that face each other, and so never see the board together."""
    folder, sides = tmp_path_factory.mktemp("hand_eye"), {"north": 0.95, "south": -0.95}
    facing = [ARC[0].model_copy(update={"name": name, "position_m": (0.35, y, 0.4)}) for name, y in sides.items()]
    lab = lab_of(folder, [WRIST.model_copy(update={"rate_hz": 3.0}), *facing], "carried")
    tour = plan_tour(lab, 16)
    return lab, tour, stage_take(lab, folder / "takes", tour, rate_hz=3)


def test_hand_eye_places_cameras_that_share_no_view_and_the_wrist_camera(hand_eye):
    lab, _, take = hand_eye
    found = calibrate(take, lab.rig.board)
    position_mm, rotation_deg = errors(found, lab.rig.all_cameras)
    assert (found.source, found.anchored) == ("hand_eye", True)
    assert position_mm.max() < 3
    assert rotation_deg.max() < 0.3
    with pytest.raises(RefusedError, match=r"by the arm's motion, a square is about 0\.065"):
        calibrate(take, lab.rig.board.model_copy(update={"square_m": 0.068, "marker_m": 0.05 * 0.068 / 0.065}))


def test_the_tour_keeps_the_whole_board_inside_the_fence_as_the_safety_filter_does(hand_eye):
    lab, tour, _ = hand_eye
    rim = np.array([(x, y, 0) for x in (-0.207, 0.207) for y in (-0.11, 0.11)])

    def rim_m(q):
        tool = world_from_link(lab.robot, "link_tcp", dict(zip(lab.robot.joint_names, q, strict=False)))
        return poses.apply(tool @ lab.rig.board.place.link_from_board, rim)

    assert len(tour) >= 20
    assert all((rim_m(q) > lab.rig.fence.min).all() and (rim_m(q) < lab.rig.fence.max).all() for q in tour)
    lowered = HOME + np.array([0, 0.2, 0, 0, -0.2, 0])
    assert rim_m(lowered)[:, 2].min() < 0
    assert (Planner(load_lab("sim")).obstacle_at(lowered), Planner(lab).obstacle_at(lowered)) == (
        "",
        "calibration_board is at the table",
    )


def test_a_wrist_camera_that_sees_a_board_on_the_table_anchors_the_others(tmp_path):
    lab = lab_of(tmp_path, [FRONT, WRIST], "table")
    above = np.array([0, -0.2, -1.3, 0, 1.45, 0])
    stops = above + np.random.default_rng(0).uniform(-0.2, 0.2, (9, 6))
    found = calibrate(
        stage_take(lab, tmp_path / "takes", list(stops)), lab.rig.board.model_copy(update={"place": None})
    )
    assert (found.source, found.anchored) == ("hand_eye", True)
    assert errors(found, [FRONT, WRIST])[0].max() < 8


def test_cameras_that_have_not_moved_are_steady_whatever_the_arm_and_the_light_do(scene, tmp_path):
    lab = lab_of(tmp_path, CAMERAS, calibration=str(scene[1]))
    drift = check_take(stage_take(lab, tmp_path / "takes", [HOME, ASIDE], seed=3, rate_hz=2, lit=True))
    assert {each.state for each in drift.cameras.values()} == {"steady"}


def test_bumped_zoomed_and_swapped_cameras_are_named_and_placed_again(scene, tmp_path):
    now = [*CAMERAS]
    now[1], now[2], now[3] = (
        moved(WRIST, turn((0.5, 0, 0))),
        moved(ARC[0], turn((0, 0, 0.5))),
        moved(ARC[1], turn((3, -6, 2), (0.03, 0, 0.02))),
    )
    now[4] = ARC[2].model_copy(update={"fov_deg": 63.5})
    take = stage_take(
        lab_of(tmp_path, now, calibration=str(scene[1])), tmp_path / "takes", [HOME, ASIDE], seed=4, rate_hz=2
    )
    a, b, covered, small = (take.movies(camera.name)[0] for camera in ARC[3:7])
    for source, target in (a, tmp_path / "held"), (b, a), (tmp_path / "held", b):
        shutil.move(source, target)
    write_video(covered, [np.zeros((360, 640), np.uint8)] * 3)
    write_video(small, [np.zeros((180, 320), np.uint8)] * 3)
    result = robostage("calibration", "check", take.path, "--out", tmp_path / "new.json", "--json")
    states = [json.loads(result.stdout)[0]["cameras"][camera.name]["state"] for camera in now]
    assert states == [
        "steady",
        *["bumped"] * 3,
        "zoomed",
        "swapped",
        "swapped",
        "unrecognised",
        "resized",
        *["steady"] * 5,
    ]
    assert result.returncode == 1
    checked = read_drift(take.path).cameras
    displaced = [number for number, camera in enumerate(now) if checked[camera.name].is_displaced]
    assert displaced == [3, 5, 6, 7]  # the zoom is 2.9%
    assert checked[now[3].name].slide_mm == pytest.approx(36, abs=10)
    old, new = read_calibration(scene[1]), read_calibration(tmp_path / "new.json")
    position_mm, rotation_deg = errors(new, now[1:5])
    assert position_mm.max() < 4
    assert rotation_deg.max() < 0.3
    assert new.cameras[ARC[2].name].K[0][0] == pytest.approx(true_lens(now[4]).focal_px, rel=0.004)
    assert new.cameras[ARC[3].name].world_from_camera == old.cameras[ARC[4].name].world_from_camera
    assert new.cameras[ARC[9].name] == old.cameras[ARC[9].name]
    findings = {finding["message"].split()[0]: finding for finding in list_takes(tmp_path / "takes")[0]["findings"]}
    assert "has a resolution of 320x180, and was calibrated at 640x360" in findings[ARC[6].name]["message"]
    assert findings["wrist"]["kind"] == "camera_bumped"


def test_a_calibration_is_applied_to_a_range_of_takes_and_rewrites_nothing(scene, tmp_path):
    lab = lab_of(tmp_path, ARC[:2])
    takes = [stage_take(lab, tmp_path / "takes", [HOME], rate_hz=2) for _ in range(4)]
    before = [take.record_path.read_bytes() for take in takes]
    result = robostage("calibration", "apply", scene[1], tmp_path / "takes", "--first", 2, "--last", 3)
    assert result.stdout.count("2 of 2 cameras are as calibrated") == 2, result.stderr
    assert [take.calibration().source for take in takes] == ["rig", "scene", "scene", "rig"]
    assert [take.record_path.read_bytes() for take in takes] == before
    stage_take(lab_of(tmp_path, [ARC[0].model_copy(update={"size_px": (320, 180)})]), tmp_path / "takes", [HOME])
    assert "No take was changed" in robostage("calibration", "apply", scene[1], tmp_path / "takes").stderr
    assert takes[0].calibration().source == "rig"


@pytest.mark.parametrize(("anchored", "obstacle"), [(True, "camera front"), (False, "")])
def test_only_an_anchored_calibration_moves_a_keep_out(tmp_path, anchored, obstacle):
    in_the_way = Calibrated.of(true_lens(FRONT)).moved(poses.pose((0.34, 0.0, 0.3)))
    Calibration(source="board", anchored=anchored, cameras={"front": in_the_way}).save(tmp_path / "c.json")
    lab = lab_of(tmp_path, [FRONT, WRIST], calibration="c.json")
    assert Planner(lab).obstacle_at(HOME).partition(" is at ")[2] == obstacle
    assert (lab.calibration().cameras["wrist"].mount is not None) == anchored
    with pytest.raises(RefusedError, match=r"rig.yaml:\d+: calibration: front has a resolution of 640x480"):
        lab_of(tmp_path, [FRONT.model_copy(update={"size_px": (640, 480)})], calibration="c.json")


def test_ros_and_colmap_files_mean_the_same_to_their_own_readers_and_come_back(scene, tmp_path):
    own = read_calibration(scene[1])
    fisheye = Lens((640, 360), own.cameras[ARC[1].name].lens.matrix, np.array([0.1, -0.02, 0.003, 0.001]), True)
    own.cameras[ARC[1].name] = own.cameras[ARC[1].name].moved(own.cameras[ARC[1].name].mount, fisheye)
    colmap.write_model(own, tmp_path / "colmap")
    ros_yaml.write_infos(own, tmp_path / "ros")
    model, point = pycolmap.Reconstruction(tmp_path / "colmap"), np.array([0.45, 0.25, 0.1])
    for camera in ARC[:2]:
        known, info = own.cameras[camera.name], yaml.safe_load((tmp_path / "ros" / f"{camera.name}.yaml").read_text())
        project = cv2.fisheye.projectPoints if info["distortion_model"] == "equidistant" else cv2.projectPoints
        lens = np.reshape(info["camera_matrix"]["data"], (3, 3)), np.array(info["distortion_coefficients"]["data"])
        pixel = project(poses.apply(np.linalg.inv(known.mount), point[None, None]), np.zeros(3), np.zeros(3), *lens)[
            0
        ].ravel()
        assert model.find_image_with_name(f"{camera.name}.jpg").project_point(point) - 0.5 == pytest.approx(pixel)
        from_colmap, from_ros = (exchange.read_any(tmp_path / form).cameras[camera.name] for form in ("colmap", "ros"))
        assert np.allclose(from_colmap.mount, known.mount)
        assert np.allclose([from_colmap.lens.matrix, from_ros.lens.matrix], known.K)
        assert np.allclose([from_colmap.distortion, from_ros.distortion], known.distortion)
        assert (from_ros.live_view, from_ros.model, from_colmap.model) == (known.live_view, known.model, known.model)
    assert not exchange.read_any(tmp_path / "colmap").anchored


def test_a_rational_lens_from_ros_becomes_the_nearest_of_ours(tmp_path):
    matrix, rational = (
        np.array([[610.0, 0, 640], [0, 610, 365], [0, 0, 1]]),
        np.array([0.5, -2.6, 0, 0, 1.5, 0.38, -2.43, 1.43]),
    )
    info = {"image_width": 1280, "image_height": 720, "distortion_model": "rational_polynomial"}
    info |= {
        "camera_matrix": {"data": matrix.ravel().tolist()},
        "distortion_coefficients": {"data": (rational / 10).tolist()},
    }
    (tmp_path / "kinect.yml").write_text(yaml.safe_dump(info))
    lens = exchange.read_any(tmp_path / "kinect.yml").cameras["kinect"].lens
    pixels = grid_px(lens.size_px, 7)
    assert (
        np.abs(
            cv2.projectPoints(lens.rays(pixels), np.zeros(3), np.zeros(3), matrix, rational / 10)[0][:, 0] - pixels
        ).max()
        < 0.5
    )


def test_a_takes_calibration_as_the_rig_declared_it_opens(tmp_path):
    pose = [[1, 0, 0, 0.5], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    camera = {
        "size": [320, 240],
        "K": [[200, 0, 160], [0, 200, 120], [0, 0, 1]],
        "distortion": [0] * 5,
        "link": "link_base",
    }
    stored = {
        "format_version": 1,
        "source": "rig",
        "cameras": {"a": camera | {"link_from_camera": pose, "world_from_camera": pose}},
    }
    Take(tmp_path).save(
        Record(id="1", start_ns=0, joint_names=[], live_cameras=[], dslrs=[], rig={}, calibration=stored)
    )
    assert Take(tmp_path).calibration().cameras["a"].mount.tolist() == pose
    (tmp_path / "new.json").write_text(json.dumps(stored | {"format_version": 2}))
    with pytest.raises(RefusedError, match="needs a newer RoboStage"):
        read_calibration(tmp_path / "new.json")
