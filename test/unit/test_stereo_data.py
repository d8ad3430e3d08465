"""Generated scenes, boxes and scores, each against a calculation of its own."""

import json

import cv2
import distributed
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import robostage

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.lens import Lens, pinhole_matrix
from robostage.stereo import (
    active_depth,
    cells,
    examples,
    generation,
    kitti,
    layouts,
    samples,
    scoring,
    shapes,
    textures,
)
from robostage.stereo.boxes import Box, iou_2d, iou_3d
from robostage.stereo.rendering import render
from robostage.stereo.scene import Scene
from robostage.stereo.schooling import Recipe

LAYOUT = """
from robostage.stereo import shapes

def shelf(scene):
    scene.add(shapes.box(), (1, 1, 0.02), (0, 0, -0.01), label="surface")
    scene.add(shapes.cylinder(), (0.1, 0.1, 0.2), (0, scene.random.uniform(-0.1, 0.1), 0.1), label="tin")
    scene.look((0.6, 0, 0.5), (0, 0, 0), baseline_m=0.1)

def broken(scene):
    scene.add(shapes.box(), -1, (0, 0, 0))

def in_millimetres(scene):
    shelf(scene)
    scene.look((0.6, 0, 0.5), (0, 0, 0), baseline_m=80)
"""


@pytest.fixture(scope="module")
def bank():
    return textures.bank(np.random.default_rng(0), 6)


def drawn(layout, seed, bank):
    layout(scene := Scene(np.random.default_rng(seed), (320, 240)))
    return render(scene, bank)


def box_at(x, size=(1, 1, 1), rotation=None, **more):
    return Box("a", np.array([x, 0, x + 1.0, 1]), poses.pose((x, 0, 0), rotation), np.array(size, float), **more)


@pytest.mark.parametrize("finish", ["matte", "clear"])
def test_labels_are_what_geometry_says(finish, bank):
    def layout(scene):
        scene.add(shapes.box(), (2, 2, 0.1), (0, 0, -0.05), label="surface")
        scene.add(shapes.box(), (0.2, 0.4, 0.2), (0, 0, 0.1), label="crate", finish=finish)
        scene.look((0, 0, 1), (0, 0, 0), 0.1, fov_deg=90)

    example = drawn(layout, 0, bank)
    assert example.disparity_px[[120, 10], [160, 10]] == pytest.approx([160 * 0.1 / 0.8, 160 * 0.1 / 1])
    assert np.bincount(example.owners.ravel()).tolist() == [0, 320 * 240 - 80 * 40, 80 * 40]
    (box,) = example.boxes
    assert box.bounds_px == pytest.approx([119.5, 99.5, 199.5, 139.5])
    assert box.camera_from_box[:3, 3] == pytest.approx([0, 0, 0.9])
    assert box.covariance_m2 == pytest.approx(np.diag([0.2, 0.1, 0.1]) ** 2)


@pytest.mark.parametrize("name", layouts.SHIPPED)
def test_the_right_picture_is_the_left_moved_by_the_disparity(name, bank):
    example = drawn(layouts.SHIPPED[name], 3, bank)
    rows, columns = np.indices((240, 320), np.float32)
    left, right = (cv2.Sobel(each[..., 1], cv2.CV_32F, 1, 0) for each in example[:2])
    seen = ~active_depth.shadowed(example.disparity_px)
    likenesses = [
        np.corrcoef(left[seen], cv2.remap(right, columns - example.disparity_px + off, rows, cv2.INTER_CUBIC)[seen])[
            0, 1
        ]
        for off in (-0.5, 0, 0.5)
    ]
    assert likenesses[1] == max(likenesses) > 0.5


def test_some_tables_are_empty_and_objects_have_every_finish():
    finishes = []
    for seed in range(40):
        layouts.tabletop(scene := Scene(np.random.default_rng(seed), (320, 240)))
        finishes.append({each.finish for each in scene.solids if each.label == "object"})
    assert set() in finishes
    assert set.union(*finishes) == {"matte", "dark", "shiny", "clear"}


def test_a_users_layout_is_seeded_carries_on_and_is_the_same_on_a_cluster(tmp_path):
    (path := tmp_path / "my: layouts.py").write_text(LAYOUT)
    recipe = Recipe((f"{path}:shelf",), 64, 64)
    assert [generation.generate(tmp_path / "a", count, recipe, 1) for count in (101, 103, 50)] == [101, 3, 0]
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", dashboard_address=None, host="127.0.0.1"
    ) as cluster:
        generation.generate(tmp_path / "b", 103, recipe, cluster=cluster.scheduler_address)
    (stems, labels, _), (others, *_) = (generation.listing(tmp_path / name) for name in "ab")
    assert (len(stems), labels) == (103, ["tin"])
    for stem, other in zip(stems, others, strict=True):
        assert stem.with_suffix(".right.jpg").read_bytes() == other.with_suffix(".right.jpg").read_bytes()
    assert len({each.with_suffix(".json").read_text() for each in stems}) == 103
    for folder, names, said in (
        ("a", ("road",), "other --layouts"),
        ("", ("road",), "holds other files"),
        ("c", (f"{path}:broken",), "pair 0, at line 10: .* a size above 0"),
        ("c", (f"{path}:absent",), "no function"),
        ("c", (f"{path}:in_millimetres",), "can be matched"),
        ("c", ("kitchen",), "no layout"),
    ):
        with pytest.raises(RefusedError, match=said):
            generation.generate(tmp_path / folder, 1, Recipe(names, 64, 64), 1)


@given(st.integers(0, 2**31))
def test_the_overlap_of_turned_boxes_is_what_random_points_say(seed):
    random = np.random.default_rng(seed)
    a, b = (box_at(random.random(), random.uniform(0.3, 1.5, 3), Rotation.random(rng=random).as_matrix()) for _ in "ab")
    in_b = poses.apply(
        poses.inverse(b.camera_from_box) @ a.camera_from_box, random.uniform(-0.5, 0.5, (20_000, 3)) * a.size_m
    )
    both = (abs(in_b) < b.size_m / 2).all(axis=1).mean() * a.size_m.prod()
    assert iou_3d(a, b) == pytest.approx(both / (a.size_m.prod() + b.size_m.prod() - both), abs=0.015)
    assert iou_3d(a, a) == pytest.approx(1)


@given(st.integers(0, 2**31))
def test_a_box_comes_back_from_its_cells_at_any_zoom_and_in_a_mirror(seed):
    random, lens = np.random.default_rng(seed), Lens((320, 240), pinhole_matrix((320, 240), 60))
    pose = poses.pose(random.uniform((-0.1, -0.1, 0.8), (0.1, 0.1, 1)), Rotation.random(rng=random).as_matrix())
    box = Box("a", np.zeros(4), pose, np.array([0.04, 0.07, 0.12]))
    box = box._replace(bounds_px=np.percentile(lens.project(box.corners_m), [0, 100], axis=0).ravel())
    image = cv2.rectangle(
        np.zeros((120, 160, 3), np.uint8), *np.rint((box.bounds_px - 0.5) / 2).astype(int).reshape(2, 2), (99,) * 3, -1
    )
    seen = samples.Seen(image, np.ones((120, 160, 2)), np.zeros((120, 160), np.uint8), lens, [box])
    shown, _, focal_px, _, heat, _, described, _ = samples.view_of(seen, ["a"], random)
    described[-1], described[cells.DEPTH] = described[cells.DEPTH].copy(), 0
    (made,) = cells.decode(heat, described, lens.zoomed(focal_px / lens.focal_px), ["a"], 0.99)
    assert made.size_m == pytest.approx(box.size_m, abs=1e-4)
    assert made.camera_from_box[2, 3] == pytest.approx(pose[2, 3], abs=1e-4)
    left, top, width, height = 2 * np.array(cv2.boundingRect((shown[..., 0] > 35).astype(np.uint8)))
    assert made.bounds_px == pytest.approx(np.array([left, top, left + width, top + height]) - 0.5, abs=4.5)
    wanted = cells.encode([box], lens, ["a"], seen.kinds)
    wanted.boxes[-1], wanted.boxes[cells.DEPTH] = wanted.boxes[cells.DEPTH].copy(), 0
    assert iou_3d(cells.decode(wanted.heat, wanted.boxes, lens, ["a"], 0.99)[0], box) > 0.97


def test_average_precision_of_a_worked_example():
    true = [box_at(0), box_at(5), box_at(10), box_at(20), box_at(30, is_faint=True)]
    found = [box_at(x, score=1 - n / 10) for n, x in enumerate([0, 0.1, 30, 15, 5, 10])]
    # Right, a repeat, excused, wrong, right, right: the envelope is 1, 3/5 and 3/5 over four objects.
    for measure in (iou_2d, 0.5), (iou_3d, 0.25):
        assert scoring.average_precision([(found, true)], "a", *measure) == pytest.approx(2.2 / 4)
    assert scoring.wrong_share(np.array([1, np.nan, 9, 5]), np.array([2.9, 1, 5, np.inf])) == pytest.approx(2 / 3)


def test_kittis_layout_is_read_and_scored(tmp_path, bank):
    example = drawn(layouts.road, 1, bank)
    for name in "image_2", "image_3", "disp_occ_0", "label_2", "calib":
        (tmp_path / "training" / name).mkdir(parents=True)
    root, steps = tmp_path / "training", (256 * example.disparity_px).astype(np.uint16)
    for name, image in ("image_2", example.left), ("image_3", example.right), ("disp_occ_0", steps):
        examples.write_image(root / name / "000000.png", image)
    rows = [f"P{n}: 300 0 160 {shift} 0 300 120 0 0 0 1 0" for n, shift in enumerate([0, -160, 18, -144])]
    (root / "calib/000000.txt").write_text("\r\n".join(rows) + "\n\n")
    labels = ["Car 0.0 0 0 10 20 60 70 1.5 1.6 4.0 2 1.7 20 1.5707963", "", "Van 0 0 0 1 2 60 70 2 2 5 9 1.7 30 0"]
    labels += ["Car 0 2 0 1 2 60 70 2 2 5 9 1.7 30 0", "DontCare -1 -1 -10 5 5 9 9 -1 -1 -1 -1000 -1000 -1000 -10"]
    (root / "label_2/000000.txt").write_text("\n".join(labels), "utf-8-sig")
    (read,) = kitti.examples(tmp_path)
    assert read.geometry.baseline_m == pytest.approx(0.54)
    assert read.disparity_px == pytest.approx(example.disparity_px, abs=1 / 250)
    assert [(box.label, box.is_faint) for box in read.boxes] == [
        ("car", False),
        ("car", True),
        ("car", True),
        ("", True),
    ]
    corners_m = np.percentile(read.boxes[0].corners_m, [0, 100], axis=0)
    assert corners_m == pytest.approx(np.array([[1.26, 0.2, 18], [2.86, 1.7, 22]]), abs=1e-5)
    (scores,) = json.loads(robostage("stereo", "score", tmp_path, "--json").stdout)
    assert (scores["objects"], scores["map_3d"]) == (1, 0)
    assert 0 < scores["disparity_wrong"] < 0.6
    (root / "label_2/000000.txt").write_text("Car 1 2")
    with pytest.raises(RefusedError, match="line 1: a label is a class and 14 numbers"):
        list(kitti.examples(root))
