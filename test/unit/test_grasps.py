"""Objects, their grasps, the published format, and the world model."""

import csv
import json
import shutil

import numpy as np
import pytest
import trimesh
from support import robostage
from transforms3d.quaternions import quat2mat

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.grasps import checking, scoring, shapes
from robostage.grasps.examples import examples_of
from robostage.grasps.generation import Recipe, generate
from robostage.grasps.gripper import Gripper
from robostage.grasps.outcomes import Trajectories
from robostage.grasps.simulation import Bench
from robostage.grasps.sources import read_thing
from robostage.grasps.things import fidelity
from robostage.rig.loader import load_lab
from robostage.splats.cloud import specks
from robostage.splats.ply import write_ply

BAR_M = 0.2, 0.04, 0.05
DOWN = np.diag([1.0, -1, -1])


def saved(mesh, path):
    mesh.export(path)
    return path


def run(*arguments):
    result = robostage("grasps", *arguments, "--json", timeout=None)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def gripper():
    return Gripper(load_lab("sim").robot)


def test_a_mesh_in_millimetres_with_a_hole_or_inside_out_is_the_same_object(tmp_path):
    bar = trimesh.creation.box(BAR_M)
    holed, inverted = bar.copy(), bar.copy()
    holed.update_faces(holed.face_normals[:, 2] > -0.5)
    inverted.invert()
    for name, mesh, note in (
        ("a.STL", bar.copy().apply_scale(1000), "millimetres"),
        ("b.obj", holed, "holes"),
        ("c.ply", inverted, ""),
    ):
        thing = read_thing(saved(mesh, tmp_path / name))
        assert (thing.solid(1000).mass_kg, *thing.mesh.extents) == pytest.approx((0.4, *BAR_M), abs=1e-4)
        assert note in " ".join(thing.notes)
        assert thing.features[:, 11].mean() == pytest.approx(0.2 * (note == "holes"), abs=0.02)
    with pytest.raises(RefusedError, match="--unit"):
        read_thing(in_cm := saved(bar.copy().apply_scale(100), tmp_path / "d.obj"))
    assert read_thing(in_cm, "cm").mesh.extents == pytest.approx(BAR_M)
    (tmp_path / "e.obj").write_text("no mesh")
    with pytest.raises(RefusedError, match=r"mesh|surface"):
        read_thing(tmp_path / "e.obj")


def test_pieces_count_once_a_scrap_not_at_all_and_a_glb_has_y_up(tmp_path):
    scrap = trimesh.Trimesh(np.eye(3) / 500 + 0.15, [(0, 1, 2)])
    pieces = trimesh.creation.box(BAR_M) + trimesh.creation.box(bounds=[(0, -0.01, -0.01), (0.09, 0.01, 0.01)]) + scrap
    assert read_thing(saved(pieces, tmp_path / "a.obj")).solid(1000).mass_kg == pytest.approx(0.4)
    can = read_thing(saved(trimesh.creation.box((0.05, 0.12, 0.05)), tmp_path / "can.glb"))
    assert can.mesh.extents == pytest.approx((0.05, 0.05, 0.12))


def test_what_is_too_wide_is_refused_by_its_width_and_a_concave_mesh_keeps_its_gap(gripper, tmp_path):
    with pytest.raises(RefusedError, match=r"too wide for the jaws: 1[012]\d mm"):
        gripper.grasps_of(trimesh.creation.box((0.12,) * 3), 5, np.random.default_rng(0))
    with pytest.raises(RefusedError, match="too wide for the jaws: 90 mm"):
        gripper.grasps_of(trimesh.creation.cylinder(0.045, 0.1), 5, np.random.default_rng(0))
    boxes = [((0, 0, 0), (0.12, 0.03, 0.04)), ((0, 0, 0), (0.03, 0.12, 0.04))]
    corner = trimesh.boolean.union([trimesh.creation.box(bounds=each) for each in boxes])
    thing = read_thing(saved(corner, tmp_path / "l.obj"))
    assert sum(trimesh.convex.convex_hull(each).volume for each in thing.parts_m) == pytest.approx(
        corner.volume, rel=0.15
    )


def test_a_splat_loses_its_floaters_and_gains_a_flagged_underside(tmp_path):
    box, random = trimesh.creation.box(bounds=[(0.38, 0.07, 0), (0.42, 0.13, 0.05)]), np.random.default_rng(0)
    points_m = trimesh.sample.sample_surface(box, 4000, seed=0)[0]
    points_m = np.vstack([points_m[points_m[:, 2] > 1e-6], random.uniform((0.2, -0.1, 0.07), (0.6, 0.3, 0.3), (60, 3))])
    write_ply(tmp_path / "scan.ply", specks(points_m, 0.5, 0.001, 0.9, 3))
    thing = read_thing(tmp_path / "scan.ply")
    world_m, is_added = poses.apply(thing.source_from_object, thing.features[:, :3]), thing.features[:, 11] > 0
    assert np.array([world_m.min(axis=0), world_m.max(axis=0)]) == pytest.approx(box.bounds, abs=0.002)
    assert (is_added.sum() > 300, world_m[is_added, 2].max() < 0.003) == (True, True)
    assert thing.mesh.volume == pytest.approx(box.volume, rel=0.12)
    assert (fidelity(thing)["chamfer_mm"] < 1.2, fidelity(thing)["coverage_2p5mm"] > 0.9) == (True, True)


def test_a_heavy_bar_holds_at_its_middle_slips_at_its_end_and_is_never_lifted_from_beside_it(gripper, tmp_path):
    solid = read_thing(saved(trimesh.creation.box(BAR_M), tmp_path / "bar.obj")).solid(4000)
    runs = Bench(gripper, solid).run([poses.pose((x_m, 0, -0.005), DOWN) for x_m in (0, 0.08, 0.2)])
    assert runs.labels().tolist() == ["held", "slipped", "never_lifted"]
    risen_m = runs.base_pos[0, :, 2] - runs.base_pos[0, 0, 2]
    assert np.interp([32, 32 + 0.25 / 0.026, 32 + 0.52 / 0.026, 64], np.arange(65), risen_m) == pytest.approx(
        [0, 0.025, 0.05, 0.05], abs=0.0015
    )


def test_labels_follow_the_published_criterion():
    def label(object_mm, turn_deg=0.0, early_deg=0.0):
        base, thing, frames = np.zeros((1, 65, 3)), np.zeros((1, 65, 3)), np.arange(65)
        base[0, :, 2], thing[0, :, 2] = (
            np.interp(frames, (34, 45, 64), (0, *mm)) / 1000 for mm in ((50, 50), object_mm)
        )
        half = np.radians(np.interp(frames, (30, 34, 64), (0, early_deg, early_deg + turn_deg))) / 2
        return Trajectories(
            thing,
            np.stack([np.cos(half), 0 * half, 0 * half, np.sin(half)], -1)[None],
            base,
            np.tile((1.0, 0, 0, 0), (1, 65, 1)),
        ).labels()[0]

    assert [label((50, 43), 5.9, early_deg=20), label((50, 41)), label((50, 50), 6.1)] == ["held", "slipped", "slipped"]
    assert [label((30, 0)), label((2, 0))] == ["dropped", "never_lifted"]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grasps")
    run(
        "generate",
        saved(trimesh.creation.box(BAR_M), folder / "=my bar.obj"),
        "--shapes",
        5,
        "--grasps",
        30,
        "--density",
        2000,
        "--out",
        folder / "set",
    )
    return folder / "set"


def test_the_files_are_as_published_by_its_own_formulas(dataset):
    with (dataset / "manifest.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["shape_class"] for row in rows} == {"convex", "bottle-can", "concave", "handled", "other"}
    assert [row["object_id"] for row in json.loads((dataset / "manifest.json").read_text())] == [
        row["object_id"] for row in rows
    ]
    assert "my_bar" in [row["object_id"] for row in rows]
    targets = []
    for row in rows:
        cloud, grasps = np.load(dataset / row["point_cloud"]), dict(np.load(dataset / row["grasps"]))
        assert [cloud[key].shape[1:] for key in ("mu", "rot_quat", "scale", "opacity", "is_completed")] == [
            (3,),
            (4,),
            (3,),
            (1,),
            (),
        ]
        assert (grasps["obj_pos"].shape[1:], grasps["target"].shape[1:], grasps["target"].dtype) == (
            (33, 3),
            (32, 9),
            np.float32,
        )
        for k in range(int(row["n_rigid_grasps"])):
            g, first, later = (quat2mat(each) for each in (grasps["base_quat"][k], *grasps["obj_quat"][k, [0, 31]]))
            turn, place = g.T @ later @ first.T @ g, first.T @ g
            shift_m, offset_m = (
                grasps["obj_pos"][k, 31] - grasps["obj_pos"][k, 0],
                grasps["base_pos"][k] - grasps["obj_pos"][k, 0],
            )
            assert grasps["target"][k, 31] == pytest.approx([*g.T @ shift_m, *turn[:, 0], *turn[:, 1]], abs=1e-5)
            assert grasps["base_rel"][k] == pytest.approx([*first.T @ offset_m, *place[:, 0], *place[:, 1]], abs=1e-5)
        targets.append(grasps["target"][grasps["split"] == "train"].reshape(-1, 9))
    assert np.load(dataset / "normalization/target_stats.npz")["mean"] == pytest.approx(
        np.concatenate(targets).mean(axis=0, dtype=float), abs=1e-6
    )
    assert run("check", dataset)["problems"] == []


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("a user's file was unpickled",)


@pytest.mark.parametrize(
    ("key", "change", "words"),
    [
        ("target", lambda each: each[..., [0, 1, 2, 6, 7, 8, 3, 4, 5]], "check A"),
        ("base_quat", lambda each: np.roll(each, -1, -1), "base_rel"),
        ("obj_pos", lambda each: each[:, :32], "obj_pos is"),
        ("lifted_mm", lambda each: 9 * each, "lifted_mm is not"),
        ("tilt_band", lambda each: np.full(each.shape, "30+"), "tilt_band"),
        ("split", lambda each: np.array([Bomb()] * len(each)), "split: it holds pickled"),
    ],
)
def test_a_check_names_the_object_and_the_key_that_are_wrong(dataset, tmp_path, key, change, words):
    path = shutil.copytree(dataset, tmp_path / "set") / "objects/my_bar/grasps.npz"
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {key: change(arrays[key])})
    text = (dataset / "manifest.csv").read_text().replace(",", ";").replace("object_id", "Object_ID")
    (tmp_path / "set/manifest.csv").write_text("\ufeffGrasps\n" + text.replace("\n", "\r\n\r\n"))
    problems = checking.check(tmp_path / "set").problems
    assert ({each["object"] for each in problems}, words in str(problems)) == ({"my_bar"}, True)


def test_a_run_carries_on_to_the_same_grasps_and_refuses_another_recipe(dataset, tmp_path):
    copy, name = shutil.copytree(dataset, tmp_path / "set"), shapes.name_of(0, 2)
    (copy / f"objects/{name}/grasps.npz").unlink()
    generate(copy, range(5), Recipe(grasps=30, density=2000), workers=1)
    assert np.array_equal(*(np.load(each / f"objects/{name}/grasps.npz")["target"] for each in (copy, dataset)))
    assert (copy / "manifest.csv").read_text() == (dataset / "manifest.csv").read_text()
    with pytest.raises(RefusedError, match="was made with"):
        generate(copy, range(5), Recipe())


def test_a_dataset_with_no_outcomes_is_sound_and_gives_the_same_motions(dataset, tmp_path):
    copy = shutil.copytree(dataset, tmp_path / "set", ignore=shutil.ignore_patterns("outcomes"))
    assert checking.check(copy).problems == []
    for ours, theirs in zip(examples_of(dataset), examples_of(copy), strict=True):
        assert ours.targets[ours.outcomes == 0] == pytest.approx(theirs.targets, abs=1e-6)


def test_auroc_counts_pairs():
    assert scoring.auroc(np.array([0.9, 0.4, 0.4, 0.1, 0.5]), np.array([True, True, False, False, False])) == 4.5 / 6


def test_a_model_learns_to_take_a_bar_by_its_middle_and_the_demonstrator_lifts_it_so(dataset, tmp_path):
    made = run("train", dataset, "--out", (model := tmp_path / "m.onnx"), "--steps", 120)
    assert (
        made["onnx_difference"] < 1e-3,
        run("score", model, dataset, "--split", "train")["outcome_auroc"] > 0.9,
    ) == (True, True)
    assert made["grasps"] == sum((each.splits == "train").sum() for each in examples_of(dataset)) < 6 * 30
    assert run("score", model, dataset, "--split", "train")["tilt_error_ratio"] < 0.8
    rows = run("rank", dataset / "objects/my_bar", "--model", model, "--count", 40, "--out", tmp_path / "bar.npz")
    off_middle_m = [abs(row["object_from_tool"][0][3]) for row in rows]
    assert np.mean(off_middle_m[:10]) < 0.5 * np.mean(off_middle_m[-10:])
    result = robostage(
        "grasps", "demonstrate", tmp_path / "bar.npz", "--takes", 1, "--out", tmp_path / "takes", timeout=None
    )
    assert "1 of them successes" in result.stdout, result.stderr
