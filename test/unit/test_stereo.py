"""The network, the shipped model, calibrated pairs, takes and the chore."""

import itertools
import json
import operator

import cv2
import numpy as np
import onnx
import pytest
import torch
import yaml
from support import robostage, share_dir

from robostage.control.reach import Reach
from robostage.dataset.episode import Episode
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.lens import Lens, pinhole_matrix
from robostage.rig.loader import load_lab
from robostage.stereo import examples, generation, matcher, pairs, scoring, take_depth, training, trials, twin_scenes
from robostage.stereo.boxes import Box
from robostage.stereo.model import StereoModel
from robostage.stereo.rectifying import Aligner, Eye, Rectifier
from robostage.stereo.schooling import Recipe, Schooling
from robostage.stereo.seeing import Frames, Seer, check_skew
from robostage.stereo.table import Outlook
from robostage.stereo.wiping import Chore
from robostage.takes import added_depth
from robostage.twin.demonstrations import Demonstrations

LENS = Lens((320, 240), pinhole_matrix((320, 240), 60))


@pytest.fixture(scope="module")
def model():
    return StereoModel()


def speckles(seed, size_px=(400, 240)):
    coarse = np.random.default_rng(seed).integers(0, 256, (size_px[1] // 4, size_px[0] // 4, 3), np.uint8)
    return cv2.resize(coarse, size_px, interpolation=cv2.INTER_CUBIC)


def wall(disparity_px, down_px=0):
    return speckles(0)[:, :320], np.roll(speckles(0), (down_px, -disparity_px), (0, 1))[:, :320]


def eye(name, x_m, yaw_deg=0, z_m=0, lens=LENS):
    return Eye(name, lens, poses.pose((x_m, 0, z_m), poses.rotation_from_rpy(0, np.radians(yaw_deg), 0)))


def test_the_volume_and_its_spreading_are_what_plain_loops_give():
    torch.manual_seed(0)
    left, right, levels = torch.randn(2, 3, 16, 5), torch.randn(2, 3, 16, 5), torch.arange(6.0).flip(0)
    volume = matcher.correlation(left, right, levels)
    for x, (level, shift) in ((x, each) for x in range(16) for each in enumerate(range(5, -1, -1))):
        wanted = (left[:, :, x] * right[:, :, x - shift]).sum(-1) * (x >= shift)
        assert volume[:, :, x, level] == pytest.approx(wanted, abs=1e-5)
    votes, guide = torch.rand(1, 32, 64, 2), torch.randn(1, 4, 32, 64)
    for stride in 1, 4:
        wanted = votes[0]
        for edges, voices in guide[0, :2].transpose(1, 2), guide[0, 2:]:
            places, cells = torch.nn.functional.softplus(edges).cumsum(1), torch.arange(edges.shape[1])
            blocks = cells // (8 * stride)
            hears = ((blocks[:, None] - blocks).abs() <= 1) & ((cells[:, None] - cells) % stride == 0)
            weights = (voices[:, None] - (places[:, :, None] - places[:, None]).abs()).masked_fill(~hears, -np.inf)
            wanted = weights.softmax(-1) @ wanted.transpose(0, 1)
        assert torch.allclose(matcher.spread(votes, guide, stride)[0], wanted, atol=1e-5)


def test_each_way_of_training_changes_only_its_part_and_exports(tmp_path, model):
    generation.generate(tmp_path / "pairs", 4, Recipe(("tabletop", "road"), 128, 96), 1)

    def weights(path):
        return {each.name: each.raw_data for each in onnx.load(path).graph.initializer}

    for learn, wanted in ("heads", {"heads"}), ("matcher", {"matcher"}), ("both", {"heads", "matcher"}):
        made = training.train(
            tmp_path / "pairs", out := tmp_path / f"{learn}.onnx", Schooling(learn, steps=2, batch=2), "cpu"
        )
        before, after = weights(model.path), weights(out)
        assert {name.partition(".")[0] for name in before if before[name] != after[name]} == wanted
        assert (made["labels"], made["schooling"][:-1]) == (["car", "object"], model.card.schooling)
    convolutions = [node for node in onnx.load(out).graph.node if node.op_type == "Conv"]
    assert {len(each.ints) for node in convolutions for each in node.attribute if each.name == "strides"} == {2}
    generation.generate(tmp_path / "cars", 2, Recipe(("road",), 128, 96), 1)
    assert training.train(tmp_path / "cars", tmp_path / "cars.onnx", Schooling(steps=1), "cpu")["labels"] == ["car"]
    for sense in "mono", "depth":
        training.train(
            tmp_path / "pairs", out := tmp_path / f"{sense}.onnx", Schooling(start="none", sense=sense, steps=1), "cpu"
        )
        scores = scoring.score(StereoModel(out), map(examples.read, generation.listing(tmp_path / "pairs")[0]))
        assert ("disparity_wrong" in scores, "map_2d" in scores) == (sense == "depth", True)
        with pytest.raises(RefusedError, match="only for scoring"):
            StereoModel(out).require(heads=False)


def test_the_command_matches_a_pair_and_leaves_what_is_blank_invalid(tmp_path):
    for name, picture in zip("lr", wall(13), strict=True):
        blank = np.full((200, 320, 3), 128, np.uint8)
        cv2.imwrite(tmp_path / f"{name}.png", np.vstack([picture[:101], blank])[:, :301] * np.uint16(4))  # 10 bits
    result = robostage("stereo", "disparity", tmp_path / "l.png", tmp_path / "r.png", "--out", tmp_path / "new/d.npy")
    assert result.returncode == 0, result.stderr
    assert (made_px := np.load(tmp_path / "new/d.npy")).shape == (301, 301)
    assert np.mean(abs(made_px[:96, 16:] - 13) < 0.5) > 0.99
    assert np.isnan(made_px[220:]).mean() > 0.95


def test_pairs_that_cannot_be_matched_are_refused_with_the_cause(model):
    left, right = wall(20)
    moved = np.hstack([right[:, :220], np.roll(right, 9, 0)[:, 220:]])
    for pair, said in (
        ((right, left), "swapped"),
        ((left, right[:200]), "different sizes: 320x240 and 320x200"),
        (wall(20, 6), "6 rows apart"),
        ((left, moved), "not synced"),
        (wall(180), "too far apart"),
        ((left, speckles(1)[:, :320]), "nothing in common"),
        ((left, left), "same view"),
    ):
        with pytest.raises(RefusedError, match=said):
            pairs.disparity(model, *pair)
    for right_eye, said in (
        (eye("b", -0.1), "swapped: b is on the left"),
        (eye("b", 0.6, -35), "too far apart to match: 0.60 m and 35 degrees"),
        (eye("b", 0.02, z_m=0.2), "behind"),
        (eye("b", 0.1, lens=LENS.resized((160, 120))), "different sizes"),
    ):
        with pytest.raises(RefusedError, match=said):
            Rectifier(eye("a", 0), right_eye, 1, 0.35)
    with pytest.raises(RefusedError, match="not synced: their nearest frames are 40 ms apart"):
        check_skew("a", "b", -0.04, 30)
    with pytest.raises(RefusedError, match=r"don't fit their calibration.* swapped"):
        Seer(model, eye("a", 0), eye("b", 0.1), 1).see(Frames(right, left))


def test_depth_of_a_slanted_wall_through_bent_lenses_that_turn_inward(model):
    bent, normal = Lens(LENS.size_px, LENS.matrix, np.array([-0.15, 0.05, 0, 0, 0])), np.array([0.2, -0.3, 1])
    eyes, pixels = [eye("a", 0, 4, lens=bent), eye("b", 0.15, -5, lens=bent)], np.indices((320, 240), np.float32).T

    def view(each):
        rays = np.pad(
            cv2.undistortPoints(pixels.reshape(-1, 2), bent.matrix, bent.distortion).reshape(240, 320, 2),
            [(0, 0), (0, 0), (0, 1)],
            constant_values=1,
        )
        ways, origin_m = rays @ each.common_from_eye[:3, :3].T, each.common_from_eye[:3, 3]
        depth_m = (1 - origin_m @ normal) / (ways @ normal)
        where = (origin_m + ways * depth_m[..., None])[..., :2] * 280 + 400
        return cv2.remap(speckles(0, (800, 800)), where.astype(np.float32), None, cv2.INTER_LINEAR), depth_m

    seer = Seer(model, *eyes, 1)
    depth_m = seer.see(Frames(view(eyes[0])[0], view(eyes[1])[0])).depth_m
    for each in eyes[0], eye("beside", -0.015, 4, lens=bent):
        errors_mm = (Aligner(seer.rectifier, each).depth_mm(depth_m) - 1000 * view(each)[1])[20:-20, 50:-20]
        assert np.percentile(abs(errors_mm), 90) < 10
        assert abs(np.median(errors_mm)) < 4


def test_what_comes_nearer_than_was_expected_widens_the_search(model):
    seer = Seer(model, eye("a", 0), eye("b", 0.05), 1)
    for disparity_px in 15, 70:
        assert np.nanmedian(seer.see(Frames(*wall(disparity_px))).depth_m) == pytest.approx(
            LENS.focal_px * 0.05 / disparity_px, rel=0.02
        )
    with pytest.raises(RefusedError, match="up to 24 px apart"):
        pairs.disparity(model, *wall(24), most_px=10)


def test_what_moves_between_two_exposures_is_invalid(model):
    def frame(picture, at_px):
        picture = picture.copy()
        picture[90:150, at_px : at_px + 60] = speckles(2)[:60, :60]
        return picture

    seer, (left, right) = Seer(model, eye("a", 0), eye("b", 0.1), 1), wall(15)
    for before_px, share in (150, 1), (142, 0):
        seen = seer.see(Frames(frame(left, 150), frame(right, 120), 0.5, frame(left, before_px)))
        assert np.isfinite(seen.depth_m[100:140, 160:200]).mean() == pytest.approx(share, abs=0.05)
        assert np.isfinite(seen.depth_m[:50, 30:]).all()


def test_the_shipped_model_finds_the_twins_table_and_objects(model):
    scores = scoring.score(model, twin_scenes.scenes(12, seed=1))
    assert scores["surface_iou"] > 0.85
    assert scores["map_3d"] > 0.7


def test_a_take_gains_depth_from_a_neighbour_which_carries_on_and_goes_stale(tmp_path, model, monkeypatch):
    rig = yaml.safe_load((share_dir() / "params/rigs/sim_stereo.yaml").read_text())
    rig["cameras"] = [each | {"size_px": [192, 128], "rate_hz": 3} for each in rig["cameras"]]
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(rig))
    (summary,) = Demonstrations("pick_up", 1, tmp_path / "takes", str(tmp_path / "rig.yaml")).add(1)
    take = tmp_path / "takes" / summary["id"]
    true_mm = Episode(take).depth("left", 3).pixels.astype(float)
    result = robostage("stereo", "depth", take, "--camera", "left", "--json")
    assert result.returncode == 0, result.stderr
    (row,) = json.loads(result.stdout)
    assert (row["with"], row["empty"]) == ("right", 0)
    made = (episode := Episode(take)).depth("left", 3)
    assert made.offset_s == pytest.approx(episode.frame("left", 3).offset_s)
    assert 0 < np.median(abs(made.pixels - true_mm)[made.pixels > 0]) < 12
    paths = [added_depth.frame_path(added_depth.folder_of(take, "left"), number) for number in (1, 2)]
    paths[1].write_bytes(b"")
    kept_ns = paths[0].stat().st_mtime_ns
    take_depth.add_depth(take, model, take_depth.Asked("left", None, 640, 0.35), print)
    assert (paths[0].stat().st_mtime_ns, added_depth.read_frame(take, "left", 2).any()) == (kept_ns, True)
    with monkeypatch.context() as patch:
        patch.setattr(Seer, "see", lambda *_: check_skew("a", "b", 1, 1))
        with pytest.raises(RefusedError, match=r"none is added.* not synced"):
            take_depth.add_depth(take, model, take_depth.Asked("left", None, 600, 0.35), print)
    assert (Episode(take).depth("left", 3).pixels > 0).mean() > 0.5
    (stale := Episode(take)).calibration.cameras["right"] = episode.calibration.cameras["left"]
    assert (stale.depth("left", 3).pixels == true_mm).all()
    for names, said in (
        (("right", "left"), "swapped"),
        (("left", "infrared"), "no infrared"),
        (("top", None), "no usable"),
    ):
        with pytest.raises(RefusedError, match=said):
            take_depth.add_depth(take, model, take_depth.Asked(*names, 640, 0.35), print)


def test_the_twin_is_cleared_and_wiped():
    """One table in fifteen fails, and which depends on the processor's last digits."""
    rows = (trials.attempt("shipped", seed) for seed in (1, 4))
    assert any((row["objects"], row["problem"], row["succeeded"]) == (2, "", True) for row in rows)


def test_the_chore_is_refused_when_it_sees_what_it_cannot_handle():
    reach = Reach(load_lab("sim_stereo"))
    table_m = np.mgrid[0.1:0.65:0.004, -0.5:0.5:0.004, 0:1].reshape(3, -1).T
    post_m = np.random.default_rng(0).uniform((0.39, 0, 0), (0.42, 0.02, 0.1), (500, 3))

    def standing(x_m, y_m, *size_m):
        return Box("object", np.zeros(4), poses.pose((x_m, y_m, size_m[2] / 2)), np.array(size_m))

    sponge = standing(0.36, 0.3, 0.08, 0.05, 0.04)
    for points_m, boxes, said in (
        (table_m, [], "no sponge"),
        (table_m + np.array([0, 0, 0.04]), [sponge], r"\+40 mm from the rig's table"),
        (table_m, [sponge, standing(0.4, 0, 0.15, 0.12, 0.05)], "at 0.40, 0.00 can't be moved: it is 120 mm wide"),
        (table_m[table_m[:, 0] < 0.4], [sponge], "no bare surface is seen at 0.4"),
        (table_m[abs(table_m[:, :2] - (0.4, 0)).max(axis=1) > 0.035], [sponge], "no bare surface is seen at 0.38"),
        (table_m, [standing(0.38, 0.3, 0.06, 0.06, 0.14)], "too high for the sponge"),
        (np.vstack([table_m, post_m]), [sponge], "has no box"),
    ):
        chore = Chore(reach, np.array([(0.3, -0.14), (0.5, 0.14)]), np.array([0.36, 0.3]))
        outlook = Outlook(points_m, np.arange(len(points_m)) < len(table_m), boxes)
        with pytest.raises(RefusedError, match=said):
            list(
                itertools.takewhile(operator.not_, (chore.next_legs(outlook, reach.home, reach.home) for _ in range(3)))
            )
    closed = np.append(reach.home[:-1], 0)
    for boxes, measured, doing in (
        ([], closed, "putting"),
        ([standing(0.4, 0, 0.05, 0.05, 0.1)], reach.home, "putting"),
        ([], reach.home, "wiping"),
    ):
        chore = Chore(reach, np.array([(0.3, -0.14), (0.5, 0.14)]), np.array([0.36, 0.3]))
        chore.next_legs(Outlook(table_m, np.ones(len(table_m)), [sponge]), reach.home, reach.home)
        chore.next_legs(Outlook(table_m, np.ones(len(table_m)), boxes), closed, measured)
        assert chore.doing.startswith(doing)
    with pytest.raises(RefusedError, match="dropped while wiping"):
        chore.next_legs(Outlook(table_m, np.ones(len(table_m)), []), closed, closed)
