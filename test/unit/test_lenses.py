"""Lenses, bundle adjustment and patterns, each against OpenCV or finite differences."""

import re
import zlib
from dataclasses import replace

import cv2
import numpy as np
import pytest
from board_support import BOARD, print_of
from support import shared

from robostage.calibration import bundle, patches
from robostage.calibration.finder import Finder
from robostage.calibration.model import BOARD as RIGID
from robostage.calibration.model import Eye, Model, Observations
from robostage.calibration.pattern import Pattern
from robostage.calibration.printing import write_pdf
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.lens import Lens, grid_px
from robostage.media.reframing import Reframer, widest_pinhole
from robostage.rig.board import Board, load_board

MATRIX = np.array([[500.0, 0, 330], [0, 503, 235], [0, 0, 1]])
PINHOLE = Lens((640, 480), MATRIX, np.array([-0.2, 0.08, 0.002, -0.001, 0.01]))
FISHEYE = Lens(
    (640, 480), MATRIX * [[0.6, 1, 1], [1, 0.6, 1], [1, 1, 1]], np.array([0.03, -0.01, 0.002, -0.0004]), True
)


def by_opencv(lens, points):
    project = cv2.fisheye.projectPoints if lens.fisheye else cv2.projectPoints
    return project(points[:, None], np.zeros(3), np.zeros(3), lens.matrix, lens.distortion)[0].reshape(-1, 2)


def turned(vector, position=(0, 0, 0)):
    return poses.pose(position, cv2.Rodrigues(np.array(vector, float))[0])


@pytest.mark.parametrize("lens", [PINHOLE, FISHEYE])
def test_a_lens_projects_as_opencv_does_and_its_rays_lead_back(lens):
    rays = lens.rays(pixels := grid_px(lens.size_px, 9))
    assert np.abs(by_opencv(lens, rays) - pixels).max() < 0.001
    assert np.abs(lens.project(3 * rays) - pixels).max() < 0.001
    assert np.abs(lens.resized((320, 240)).project(rays) - ((pixels + 0.5) / 2 - 0.5)).max() < 0.001


def test_a_point_past_where_the_distortion_folds_back_is_not_in_the_image():
    lens, point = replace(PINHOLE, distortion=np.array([-0.3, 0, 0, 0, 0])), np.array([[1.8, 0.0, 1.0]])
    assert lens.shows(by_opencv(lens, point))
    assert np.isnan(lens.project(np.vstack([point, [0, 0, -1]]))).all()


@pytest.mark.parametrize("lens", [PINHOLE, FISHEYE])
def test_the_adjustments_slopes_match_finite_differences(lens):
    random = np.random.default_rng(0)
    points, velocity = random.normal(0, 0.2, (20, 3)), random.normal(0, 50, (20, 2))
    eye, body, link = (
        Eye("a", lens, turned((0.1, -0.2, 0.3), (0.1, 0, -0.9)), 0.01),
        turned((1, 2, 3), (0, 0.1, 0)),
        turned((0, 0.1, 1)),
    )
    model = Model([eye], link_from_world=link[None]).plus(
        body[None], RIGID, Observations.of(0, 0, np.zeros((20, 2)), points, 0, velocity)
    )
    by_camera, by_body = np.zeros((20, 2, 16)), np.zeros((20, 2, 6))
    residuals = model.residuals_px(by_camera, by_body)
    seen = poses.apply(np.linalg.inv(eye.link_from_camera) @ link @ body, points)
    assert np.allclose(residuals, by_opencv(lens, seen) - 0.01 * velocity)
    for column, step in enumerate(1e-7 * np.eye(22)):
        mount = eye.link_from_camera @ np.linalg.inv(turned(step[3:6], step[:3]))
        there = poses.pose(body[:3, 3] + step[16:19], (turned(step[19:]) @ body)[:3, :3])
        moved = replace(model, eyes=[eye.at(mount, eye.inner + step[6:16])], world_from_body=there[None])
        assert np.allclose(
            (moved.residuals_px() - residuals) / 1e-7, np.dstack([by_camera, by_body])[..., column], atol=2e-3
        )


def test_adjustment_ignores_outliers_and_its_deviations_match_the_scatter_of_its_results():
    corners = Pattern(Board(**BOARD)).corners_m
    boards = np.array(
        [turned(0.45 * np.sin([n, 2 * n + 1, 3 * n]), 0.2 * np.sin([5 * n, 7 * n, n]) + (0, 0, 0.7)) for n in range(12)]
    )
    clean = by_opencv(PINHOLE, poses.apply(boards[:, None], corners).reshape(-1, 3))
    focals, deviations = [], []
    for seed in range(25):
        pixels = clean + np.random.default_rng(seed).normal(0, 0.2, clean.shape)
        pixels[::40] += 30
        seen = Observations.of(0, np.arange(12).repeat(len(corners)), pixels, np.tile(corners, (12, 1)))
        start = Eye("a", Lens((640, 480), MATRIX * [[1.1, 1, 1], [1, 1.1, 1], [1, 1, 1]]), knows_pose=True)
        model = bundle.adjust(Model([start]).plus(boards, RIGID, seen))
        focals.append(model.eyes[0].lens.focal_px)
        deviations.append(bundle.deviations(model)[0, 6])
    assert np.mean(focals) == pytest.approx(500, abs=2.5)
    assert 0.6 < np.std(focals) / np.mean(deviations) < 1.5


def test_a_patch_is_found_through_a_warp_another_exposure_and_blur():
    picture = cv2.resize(np.random.default_rng(0).uniform(30, 220, (40, 40)), (200, 200), interpolation=cv2.INTER_CUBIC)
    warp, points = np.array([[1.08, 0.1, -9.3], [-0.06, 0.95, 7.6]]), grid_px((100, 100), 6) + 50
    other = (
        0.6 * cv2.GaussianBlur(cv2.warpAffine(picture, warp, (200, 200), flags=cv2.INTER_LANCZOS4), (0, 0), 0.8) + 40
    )
    true = points @ warp[:, :2].T + warp[:, 2]
    found = patches.align(
        picture.clip(0, 255).astype(np.uint8), points, other.astype(np.uint8), true + 0.9, reshape=True
    )
    assert np.abs(found.pixels - true).max() < 0.1
    assert found.likeness.min() > 0.95
    assert not patches.align(other.astype(np.uint8), points, other.astype(np.uint8), points + 500).likeness.any()


@pytest.mark.parametrize(
    ("changes", "legacy"), [({}, False), ({"rows": 4}, False), ({"rows": 4}, True), ({"type": "aruco"}, False)]
)
def test_opencvs_own_boards_are_found_corner_for_corner(changes, legacy):
    ink, board = print_of(BOARD | changes, legacy), Board(**BOARD | changes)
    found, corners = Finder(board).find(ink), Pattern(board).corners_m
    assert len(found.ids) == len(corners)
    assert np.abs(found.pixels - (1000 * corners[:, :2] * (1, -1) + np.subtract(ink.shape[::-1], 1) / 2)).max() < 0.15


@pytest.mark.parametrize(("name", "least"), [("choriginal.jpg", 24), ("chocclusion_original.jpg", 16)])
def test_real_photos_give_the_corners_that_opencv_gives(name, least):
    grey = cv2.imread(str(shared(f"data/aruco/{name}")), cv2.IMREAD_GRAYSCALE)
    found = Finder(Board(type="charuco", columns=5, rows=7, square_m=0.04, marker_m=0.02, dictionary="6x6_250")).find(
        grey
    )
    theirs = cv2.aruco.CharucoBoard((5, 7), 0.04, 0.02, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_6X6_250))
    pixels, ids, *_ = cv2.aruco.CharucoDetector(theirs).detectBoard(grey)
    _, ours, shared_ids = np.intersect1d(found.ids, ids, return_indices=True)
    assert len(found.ids) >= least
    assert np.median(np.abs(found.pixels[ours] - pixels.reshape(-1, 2)[shared_ids])) < 0.25


def test_the_pdf_has_the_board_at_its_true_size(tmp_path):
    assert write_pdf(load_board("table"), tmp_path / "board.pdf") == "A3"
    data = (tmp_path / "board.pdf").read_bytes()
    page = [float(n) * 25.4 / 72 for n in re.search(rb"MediaBox \[ 0 0 (\S+) (\S+)", data).groups()]
    assert page == pytest.approx([420, 297], abs=0.01)
    drawing = zlib.decompress(re.search(rb"stream\n(.*?)endstream", data, re.S)[1])
    points = (
        np.array(re.findall(rb"(\S+) (\S+) [ml]\s", drawing), float)[4:] * 25.4 / 72
    )  # after the page's own outline
    assert np.ptp(points, axis=0) == pytest.approx([7 * 54, 5 * 54], abs=0.01)
    with pytest.raises(RefusedError, match="378 by 270 mm, which doesn't fit on a4"):
        write_pdf(load_board("table"), tmp_path / "board.pdf", "a4")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("square_m: 50", "for 50 mm write 0.05"),
        ("marker_m: 0.06", "smaller than square_m"),
        ("dictionary: 3x3", "not one of OpenCV's"),
        ("first_id: 90", "it has 100 markers, and this board needs 107"),
    ],
)
def test_a_mistake_in_a_board_file_is_named(tmp_path, line, said):
    kept = [f"{key}: {value}" for key, value in BOARD.items() if not line.startswith(key)]
    (tmp_path / "board.yaml").write_text("\n".join([*kept, line]))
    with pytest.raises(RefusedError, match=said):
        load_board(tmp_path / "board.yaml")


def test_undistorted_depth_comes_from_where_opencv_projects_each_pixel():
    lens = Lens((160, 120), np.array([[115, 0, 80], [0, 115, 60], [0, 0, 1.0]]), np.array([-0.2, 0.05, 0, 0, 0]))
    reframer, (rows, columns) = Reframer(lens, pinhole=widest_pinhole(lens, (160, 120))), np.indices((120, 160))
    wanted = cv2.initUndistortRectifyMap(
        lens.matrix, lens.distortion, None, reframer.lens.matrix, (160, 120), cv2.CV_32F
    )
    for places, where in zip((columns, rows), wanted, strict=True):
        assert abs(reframer.depth(places.astype(np.uint16)) - where).max() < 0.6
