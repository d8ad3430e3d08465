"""From recordings to takes, and from takes to a voxel agent, through the commands."""

import base64
import copy
import io
import itertools
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from phone_files import ROOM_FROM_WORLD, Filmed
from scipy.spatial.transform import Rotation
from support import read_bag, robostage

from robostage.dataset.episode import Episode
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.hands import voxels
from robostage.hands.agent import WEIGHTS_KEY, Agent
from robostage.hands.conversion import Options, convert, open_recording
from robostage.hands.examples import Demonstration
from robostage.hands.trials import Attempt, attempt
from robostage.messages import images
from robostage.takes.store import Store


def run(*arguments):
    result = robostage(*arguments, "--json", timeout=None)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hands")
    assert (
        robostage("hands", "simulate", "pick_up", "--takes", 1, "--out", folder / "hand", timeout=None).returncode == 0
    )
    (made,) = run("hands", "convert", folder / "hand", "--out", folder / "arm")["takes"]
    return made


def test_pixels_become_a_take_on_the_real_model_and_the_arm_repeats_it(take, tmp_path):
    assert (take["verdict"], take["task"], take["label"]) == ("good", "Pick up the red block", "success")
    assert run("hands", "replay", take["path"])["success_rate"] == 1
    assert run("hands", "convert", take["source"], "--out", Path(take["path"]).parent)["takes"] == []
    topic = "/color/image_raw/compressed"
    pictures = read_bag(Path(take["path"]) / "bag", f"/cameras/left{topic}", f"/originals/left{topic}")
    drawn, original = (
        images.rgb_of(pictures[f"{root}/left{topic}"][0][1]).astype(int) for root in ("/cameras", "/originals")
    )
    with Episode(take["source"], nearest=True) as source:
        assert np.abs(source.frame("left", 0).pixels - original).mean() < 2 < np.abs(drawn - original).mean()
    assert (
        robostage("export", take["path"], "--format", "lerobot", "--out", tmp_path / "set", timeout=None).returncode
        == 0
    )


@pytest.fixture(scope="module")
def filmed():
    return Filmed()


@pytest.mark.parametrize(("app", "mode"), [("record3d", "continuous"), ("stray_scanner", "keys")])
def test_a_carried_phone_gives_a_take_whose_arm_grasps_where_the_hand_did(filmed, app, mode, tmp_path):
    source, store = getattr(filmed, app)(tmp_path / "one.r3d"), Store(tmp_path / "takes")
    with store.claim():
        take = convert(source, store, Options(mode, task="Lift it"), filmed.finder())
    base_from_twin = np.load(take.path / "hand.npz")["world_from_source"] @ ROOM_FROM_WORLD
    assert base_from_twin[2] == pytest.approx((0, 0, 1, 0), abs=0.004)
    pinches_m = poses.apply(base_from_twin, np.array(filmed.landmarks_m)[:, [4, 8]].mean(axis=1))
    closed = next(key for key in Demonstration(take.path).keys if key.opening_m < 0.03)
    assert closed.world_from_tool[:3, 3] == pytest.approx(
        pinches_m[pinches_m[:, 2].argmin()] - (0, 0, 0.005), abs=0.012
    )
    with Episode(take.path) as episode:
        ends = episode.world_from_camera("phone")[[0, -1]]
    assert ends == pytest.approx(base_from_twin @ np.array(filmed.poses)[[0, -1]], abs=0.01)
    assert (take.summary()["verdict"], take.summary()["task"]) == ("good", "Lift it")


def test_a_phone_on_its_side_gives_upright_pictures_and_a_click_or_a_lost_hand_is_heeded(filmed, tmp_path):
    store, turned = Store(tmp_path / "takes"), copy.copy(filmed)
    turned.rgb, turned.depth_mm = (
        [np.rot90(each, 2).copy() for each in frames] for frames in (filmed.rgb, filmed.depth_mm)
    )
    turned.poses = [each @ np.diag([-1, -1, 1, 1]) for each in filmed.poses]
    source = turned.record3d(tmp_path / "one.r3d")
    (shot,) = next(open_recording(source).shots())
    assert np.abs(shot.rgb.astype(int) - filmed.rgb[0]).mean() < 3
    assert shot.world_from_camera == pytest.approx(ROOM_FROM_WORLD @ filmed.poses[0], abs=1e-6)

    def losing(frames):
        find, count = filmed.finder(), itertools.count()
        return lambda *arguments: find(*arguments) if next(count) < frames else []

    base_at = tuple(
        (shot._replace(world_from_camera=filmed.poses[0]).pixels_of(np.array([0.02, 0.1, 0]))[0] + 0.5) / (480, 360)
    )
    with store.claim():
        with pytest.raises(RefusedError, match=r"frames 38 to \d+ .*no hand is seen"):
            convert(source, store, Options(), losing(38))
        take = convert(source, store, Options(base_at=base_at, frames=(0, 20), upright=True), losing(38))
        with pytest.raises(RefusedError, match="converted already"):
            convert(take.path, store, Options())
    twin_from_base = poses.inverse(np.load(take.path / "hand.npz")["world_from_source"] @ ROOM_FROM_WORLD)
    assert twin_from_base[:3, 3] == pytest.approx((0.02, 0.1, 0), abs=0.01)
    assert [each.kind for each in take.record().findings] == ["hand_trimmed"]


def test_a_zipped_or_resaved_scan_reads_alike_and_a_damaged_one_is_refused_by_name(filmed, tmp_path):
    folder = filmed.stray_scanner(tmp_path / "scan")
    clean, text = next(open_recording(folder).shots())[0], (folder / "odometry.csv").read_text()
    (folder / "odometry.csv").write_text("\ufeff" + text.upper().replace("\n", "\r\n\r\n"))
    again = next(open_recording(Path(shutil.make_archive(tmp_path / "z", "zip", tmp_path, "scan"))).shots())[0]
    assert all(np.array_equal(a, b) for a, b in zip(clean[2:], again[2:], strict=True))
    header, first, *rest = text.splitlines()
    for lines, cause in (
        ([header, "1, 0" + ", nan" * 7, *rest], "frames 0 to 0 have no camera pose"),
        ([header, *rest, first], "don't rise"),
        ([first], "no column"),
    ):
        (folder / "odometry.csv").write_text("\n".join(lines))
        with pytest.raises(RefusedError, match=cause):
            open_recording(folder)
    (tmp_path / "cut.r3d").write_bytes(filmed.record3d(tmp_path / "whole.r3d").read_bytes()[:99_999])
    with zipfile.ZipFile(tmp_path / "whole.r3d") as whole, zipfile.ZipFile(tmp_path / "part.r3d", "w") as part:
        for name in set(whole.namelist()) - {"rgbd/3.depth"}:
            part.writestr(name, whole.read(name))
    result = robostage(
        "hands", "convert", tmp_path / "cut.r3d", tmp_path / "part.r3d", "--out", tmp_path / "takes", "--json"
    )
    problems = {Path(each["path"]).stem: each["problem"] for each in json.loads(result.stdout)["refused"]}
    assert (result.returncode, "damaged" in problems["cut"], "frame 3" in problems["part"]) == (1, True, True)
    assert not [each for each in (tmp_path / "takes").iterdir() if each.is_dir()]


@given(st.floats(-180, 180), st.floats(-80, 80), st.floats(-60, 60), st.floats(0.02, 0.4))
def test_a_key_pose_survives_being_worded_for_the_agent(yaw_deg, pitch_deg, roll_deg, z_m):
    rotation = Rotation.from_euler("xyz", (180 + roll_deg, pitch_deg, yaw_deg), degrees=True).as_matrix()
    grid, mark = voxels.Grid((0.4, 0.0), 0.01), voxels.Mark(poses.pose((0.333, 0.127, z_m), rotation), 0.5)
    x, y, *steps = voxels.answer_of(mark, True, grid)

    def logits(step, choice):
        away = np.arange(choice.steps) - step
        return -(((away + choice.steps / 2) % choice.steps - choice.steps / 2 if choice.wraps else away) ** 2)

    side = voxels.Choice(0, 1, voxels.SIDE)
    choices = np.concatenate([logits(*each) for each in zip(steps, voxels.CHOICES, strict=True)])
    found, is_last = voxels.read_answer(logits(x, side)[:, None] + logits(y, side), choices, grid)
    assert found.world_from_tool[:3, 3] == pytest.approx((0.333, 0.127, z_m), abs=0.001)
    assert (abs(np.diag(found.world_from_tool[:3, :3].T @ rotation)), is_last) == (pytest.approx(1, abs=0.001), True)
    assert found.world_from_tool[:3, 2] @ rotation[:, 2] > 0


def test_an_agent_learns_runs_and_is_fine_tuned_with_its_backbone_frozen(take, tmp_path):
    made = run("hands", "train", take["path"], "--out", tmp_path / "a.onnx", "--steps", 60, "--batch", 4)
    assert (made["key_poses"] >= 3, made["onnx_difference"] < 1e-3) == (True, True)
    curve = torch.load(tmp_path / "a.training/checkpoint.pt")["curve"]
    assert curve[-1][1]["position"] < 0.8 * curve[0][1]["position"]
    with pytest.raises(RefusedError, match="can't tell what"):
        attempt(Attempt(str(tmp_path / "a.onnx"), "sim_hands", "press", 0))
    run("hands", "train", take["path"], "--out", tmp_path / "b.onnx", "--steps", 3, "--fine-tune", tmp_path / "a.onnx")
    a, b = (torch.load(io.BytesIO(base64.b64decode(Agent(tmp_path / f"{n}.onnx").metadata[WEIGHTS_KEY]))) for n in "ab")
    assert [name for name in a if torch.equal(a[name], b[name])] == [name for name in a if name.startswith("backbone.")]
