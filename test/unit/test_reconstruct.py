"""Reconstructing a small take of the twin, in which the block falls."""

import dataclasses
import json
import shutil

import cv2
import numpy as np
import pytest
import torch
import trimesh
from playwright.sync_api import expect
from support import robostage, sim_rig, write_rig

from robostage.bench.browser import chromium, open_page, reviewing
from robostage.bench.splats import release_s
from robostage.cli import reconstruct, splats
from robostage.dataset.episode import Episode
from robostage.dataset.exports import radiance
from robostage.dataset.exports.options import Options
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.jobs import threads
from robostage.rig.calibration import Calibrated, Calibration
from robostage.rig.loader import load_lab
from robostage.splats import job, scoring
from robostage.splats.cloud import FIRST_LINK
from robostage.splats.sequence import Sequence, pointer_path
from robostage.splats.settings import Settings
from robostage.splats.take_footage import TakeFootage
from robostage.takes import calibrations
from robostage.takes.store import Store
from robostage.twin.demonstrations import Demonstrations
from robostage.twin.optics import true_lens
from robostage.twin.scene import true_link_from_camera
from robostage.twin.world import World


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    torch.set_num_threads(1)
    with threads.at_most(1):
        yield


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    dome = sim_rig()["dome"] | {"count": 12, "size_px": [192, 144], "fov_deg": 60, "elevation_deg": [25, 70]}
    return load_lab(write_rig(tmp_path_factory.mktemp("dome"), live=2, dome=dome), task="drop")


@pytest.fixture(scope="module")
def uncalibrated(lab):
    Demonstrations("drop", 1, lab.path.parent / "raw", str(lab.path), dslrs=12).add()
    return Store(lab.path.parent / "raw").takes()[0].path


@pytest.fixture(scope="module")
def take(lab, uncalibrated):
    path = shutil.copytree(uncalibrated, lab.path.parent / "my takes" / uncalibrated.name)
    cameras = {
        c.name: Calibrated.of(true_lens(c), measured=True).moved(true_link_from_camera(c)) for c in lab.rig.all_cameras
    }
    calibrations.add(path, Calibration(source="scene", cameras=cameras))
    return path


@pytest.fixture(scope="module")
def made(take):
    from_s = release_s(take) - 0.1
    settings = Settings(from_s=from_s, to_s=from_s + 0.6, iterations=300, frame_iterations=25, held_out=2)
    order = job.Job(take, take.parent.parent / "splats", settings, device="cpu")
    return order, job.reconstruct(order)


def red_m(cloud):
    red = cloud.only((cloud.rgb[:, 0] > 0.25 + 2 * cloud.rgb[:, 1]) & (cloud.opacities > 0.3))
    return np.median(red.means_m, axis=0)


def test_streaming_follows_the_block_down_and_stores_little(made, lab):
    order, result = made
    sequence, basket_m = Sequence(order.out), World(lab, 0).truth.world_from("basket")[:3, 3]
    assert (result["frames"], result["images"]) == (18, 36)
    assert result["psnr"] > 24
    assert red_m(sequence.cloud(0)) == pytest.approx(basket_m + np.array([0, 0, 0.35]), abs=0.03)
    assert red_m(sequence.cloud(17)) == pytest.approx(basket_m + np.array([0, 0, 0.03]), abs=0.04)
    assert sequence.path_of(17).stat().st_size < sequence.path_of(0).stat().st_size / 2
    assert (sequence.traced(17)[1] >= 0).mean() > 0.6
    assert cv2.VideoCapture(str(order.out / "flight.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 150


def test_the_arms_gaussians_go_where_its_joints_take_them(made, take):
    footage, episode = TakeFootage(take, Settings(), print), Episode(take, nearest=True)
    cloud = Sequence(made[0].out).cloud(0)
    row = int(np.abs(episode.times_s - Sequence(made[0].out).about.times_s[0]).argmin())
    later = int(np.linalg.norm(np.gradient(episode.tool_pose[:, :3], axis=0), axis=1).argmax())
    nearest = np.linalg.norm(cloud.means_m - episode.tool_pose[row, :3], axis=1) + 9 * (cloud.carriers < FIRST_LINK)
    carried = footage.arm.carried(cloud, row, later).only(nearest.argsort()[:200])
    tools = [poses.pose(each[:3], poses.rotation_from_wxyz(np.roll(each[3:], 1))) for each in episode.tool_pose]
    wanted_m = poses.apply(tools[later] @ np.linalg.inv(tools[row]), cloud.means_m[nearest.argsort()[:200]])
    assert carried.means_m[:, 2] == pytest.approx(wanted_m[:, 2], abs=0.005)  # the fingers have moved sideways
    assert carried.means_m == pytest.approx(wanted_m, abs=0.03)
    wanted_m_s = np.gradient(episode.tool_pose[:, :3], episode.times_s, axis=0)[later]
    assert carried.velocities_m_s.mean(axis=0) == pytest.approx(wanted_m_s, abs=0.2 * np.linalg.norm(wanted_m_s))


def test_a_run_that_stopped_ends_the_same_and_no_held_out_picture_has_a_say(made, tmp_path, monkeypatch):
    order, result = made
    again, picture = order._replace(out=shutil.copytree(order.out, tmp_path / "again")), TakeFootage.picture
    for row in 15, 16, 17:
        Sequence(again.out).path_of(row).unlink()
    monkeypatch.setattr(
        TakeFootage, "picture", lambda self, name, row: picture(self, name, row) * (name in self.trained)
    )
    monkeypatch.setattr(job, "write_flight", lambda *_: None)
    assert job.reconstruct(again)["psnr"] < result["psnr"] - 2
    for ours, theirs in zip(Sequence(again.out).cloud(17), Sequence(order.out).cloud(17), strict=True):
        assert np.array_equal(ours, theirs)
    with pytest.raises(RefusedError, match="with another iterations"):
        job.reconstruct(again._replace(settings=dataclasses.replace(order.settings, iterations=5)))
    Sequence(again.out).path_of(3).write_bytes(b"PK\3\4")
    with pytest.raises(RefusedError, match=r"000003\.npz is damaged"):
        Sequence(again.out).cloud(3)


def test_an_object_is_cut_out_at_its_true_size(made, lab, tmp_path, capsys):
    splats.things(made[0].out, json=True)
    basket = next(each for each in json.loads(capsys.readouterr().out) if each["rgb"][2] > 2 * each["rgb"][0])
    splats.cut(made[0].out, tmp_path / "basket", basket["thing"])
    mesh = trimesh.load(tmp_path / "basket/mesh.ply", process=False)
    assert mesh.is_watertight
    assert 0 < mesh.volume < 0.16 * 0.16 * 0.06
    mesh.apply_transform(np.linalg.inv(World(lab, 0).truth.world_from("basket")))
    assert mesh.bounds == pytest.approx(np.array([[-0.08, -0.08, 0], [0.08, 0.08, 0.06]]), abs=0.025)
    assert np.median(trimesh.load(tmp_path / "basket/points.ply").colors, axis=0)[:3].argmax() == 2
    with pytest.raises(RefusedError, match="holds 0 solid"):
        splats.cut(made[0].out, tmp_path / "air", box=(0, 0, 1.4, 0.1, 0.1, 1.41))
    splats.ply(made[0].out, tmp_path / "ply", (0, 17))
    assert (tmp_path / "ply/000000.ply").read_bytes() == (made[0].out / "first.ply").read_bytes()


def test_a_colmap_model_is_fitted_and_an_exports_held_out_views_are_scored(made, take, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(job, "write_flight", lambda *_: None)
    radiance.colmap(str(take), tmp_path / "model", Options(to_s=0, width=96, held_out=2), print)
    reconstruct.reconstruct(
        tmp_path / "model", tmp_path / "out", Settings("per-frame", iterations=200), workers=1, json=True
    )
    result = json.loads(capsys.readouterr().out)
    assert (result["frames"], result["images"], Sequence(tmp_path / "out").cloud(0).sheens.shape[2]) == (1, 2, 15)
    assert result["psnr"] > 19
    (tmp_path / "model/sparse/0/points3D.bin").write_bytes(bytes(8))
    bare = job.Job(tmp_path / "model", tmp_path / "out", Settings("per-frame", iterations=200))
    with pytest.raises(RefusedError, match="with another calibration"):
        job.reconstruct(bare)
    assert job.reconstruct(bare._replace(restart=True))["psnr"] > 16

    order, own = made
    options = dataclasses.replace(order.settings.options(), held_out=2)
    for name in "nerfstudio", "dnerf":
        (tmp_path / name).mkdir()
        getattr(radiance, name)(str(take), tmp_path / name, options, print)
    exported = scoring.score(order.out / "renders", tmp_path / "nerfstudio")
    assert [exported[key] for key in ("images", "views", "clip_s")] == [36, 2, 0.6]
    assert exported["psnr"] == pytest.approx(own["psnr"], abs=0.5)
    (flat := tmp_path / "flat").mkdir()
    for number, path in enumerate(sorted(order.out.glob("renders/*/*"), key=lambda each: (each.name, each))):
        shutil.copy(path, flat / f"{number:05}.png")
    assert scoring.score(flat, tmp_path / "nerfstudio") == exported
    assert scoring.score(tmp_path / "dnerf/test", tmp_path / "dnerf")["views"] == 2


def test_a_take_that_cannot_be_reconstructed_is_refused_with_the_cure(uncalibrated, take, tmp_path):
    refused = robostage("reconstruct", uncalibrated.parent, "--out", tmp_path / "out")
    assert (refused.returncode, "`robostage calibration apply" in refused.stderr) == (1, True)
    with pytest.raises(RefusedError, match=r"has 2 usable view.* needs 6\. Film with more"):
        job.reconstruct(job.Job(take, tmp_path / "out", Settings(camera=("front", "side"))))
    late = shutil.copytree(take, tmp_path / take.name, ignore=shutil.ignore_patterns("dslr0*"))
    with pytest.raises(RefusedError, match="`robostage fetch`"):
        job.reconstruct(job.Job(late, tmp_path / "out"))
    with pytest.raises(RefusedError, match="holds other files"):
        job.reconstruct(job.Job(take, tmp_path))
    assert not (tmp_path / "out").exists()
    (tmp_path / "splats.json").write_text('{"mine": 1}')
    (tmp_path / "frames").mkdir()
    with pytest.raises(RefusedError, match=r"splats\.json"):
        job.reconstruct(job.Job(take, tmp_path, restart=True))
    assert (tmp_path / "frames").exists()


def test_the_console_draws_it_from_wherever_it_is_looked_at(made, take, tmp_path):
    order, _ = made
    pointer_path(take).write_text(json.dumps({"folder": str(order.out)}))  # another test's run has come since
    row = int(np.abs(Episode(take).times_s - Sequence(order.out).about.times_s[1]).argmin())

    def comes_to(condition):
        """Of a strip of the 3D view, where the model has nothing but a dark backdrop."""
        for _ in range(60):
            picture = cv2.imdecode(np.frombuffer(page.screenshot(clip=corner), np.uint8), cv2.IMREAD_COLOR).astype(int)
            if (picture.max(axis=2) > 45).mean() > 0.9 and condition(picture):
                return picture
            page.wait_for_timeout(300)
        raise AssertionError("the 3D view never showed it")

    with reviewing(take.parent) as link, chromium() as browser, open_page(browser, link) as page:
        corner = {"x": 10, "y": 200, "width": 560, "height": 100}
        expect(page.locator("#has-splats")).to_contain_text("Reconstruction", timeout=30_000)
        page.wait_for_function("() => window.shown?.in_3d")
        page.locator("#row").fill(str(row))
        first = comes_to(lambda _: True)
        page.mouse.move(100, 200)
        page.mouse.down()
        page.mouse.move(140, 240, steps=2)
        page.mouse.up()
        comes_to(lambda picture: np.abs(picture - first).mean() > 8)
