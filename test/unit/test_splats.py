"""The rasterisers against plain torch, the files, and the scores."""

import csv
import functools
import importlib
import json
import sys
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import trimesh
from plain_splats import draw, draw_cloud, random_cloud
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from support import robostage

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.lens import Lens
from robostage.jobs import threads
from robostage.media import video
from robostage.splats import cpu, league, pairing, scoring
from robostage.splats.cloud import joined, specks
from robostage.splats.picture_files import write_picture
from robostage.splats.ply import write_ply
from robostage.splats.raster import Drawing, picture_of
from robostage.splats.view import View, cropped

LENS = Lens((70, 45), np.array([[60, 0, 31.0], [0, 64, 24.5], [0, 0, 1]]))
VIEW = View(LENS, poses.look_at((0.7, 0.3, 0.4), (0, 0, 0), (0, 0, 1)))


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)
    with threads.at_most(1):
        yield


def stand_in(means, quats, scales, opacities, colors, viewmats, ks, width, height, near_plane, sh_degree, **_):
    """gsplat's call, answered by plain torch."""
    given = means, quats, scales, opacities, colors[:, : (sh_degree + 1) ** 2], viewmats[0], ks[0]
    image, away = draw(*(each.double() for each in given), width, height, near_plane)
    centres = SimpleNamespace()
    away.register_hook(lambda slope: setattr(centres, "absgrad", slope.abs().sum(1)[None]))
    return image[None].float(), None, {"means2d": centres}


@pytest.fixture(params=["cpu", "gsplat's stand-in", "cuda"])
def backend(request, monkeypatch):
    if request.param == "cpu":
        return cpu, "cpu"
    if request.param != "cuda":
        monkeypatch.setitem(sys.modules, "gsplat", SimpleNamespace(rasterization=stand_in))
    elif not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    monkeypatch.delitem(sys.modules, "robostage.splats.cuda", raising=False)
    return importlib.import_module("robostage.splats.cuda"), "cuda" if request.param == "cuda" else "cpu"


@pytest.mark.parametrize(("sheens", "window"), [(15, VIEW.whole), (3, (9, 6, 50, 43))])
def test_pictures_and_gradients_are_those_of_plain_torch(backend, sheens, window):
    (module, device), first, second = backend, random_cloud(120), random_cloud(60, seed=1)
    first.logits[:5] = 9  # past the most alpha
    plain = first.each(lambda part: torch.tensor(part, dtype=torch.float64, requires_grad=True))
    both = joined([plain, second.each(lambda part: torch.tensor(part).double())], torch.cat)
    wanted, away = draw_cloud(both._replace(sheens=both.sheens[..., :sheens]), VIEW)
    away.retain_grad()
    slope = torch.randn(cropped(wanted, window).shape, generator=torch.Generator().manual_seed(0))
    cropped(wanted, window).backward(slope.double())

    own = first.each(lambda part: torch.tensor(part, device=device, requires_grad=True))
    image, pulls = module.draw([own, second.each(lambda part: torch.tensor(part, device=device))], VIEW, window, sheens)
    image.backward(slope.to(device))
    within = 1e-4 if device == "cpu" else 2e-2  # gsplat gives a pixel up once it is all but covered
    assert image.detach().cpu().numpy() == pytest.approx(cropped(wanted, window).detach().numpy(), abs=within)
    pairs = [(a.grad, b.grad) for a, b in zip(own[:6], plain[:6], strict=True)]
    for made, true in [*pairs, (pulls(), away.grad[:120].abs().sum(1))]:
        assert (made.cpu() - true).abs().max() < 10 * within * true.abs().max()


def test_the_slope_of_the_loss_is_that_of_l1_and_ssim(backend):
    made, true = torch.rand(2, 20, 30, 3, generator=torch.Generator().manual_seed(0))
    x, y = made.double().permute(2, 0, 1)[:, None].requires_grad_(), true.double().permute(2, 0, 1)[:, None]
    bell = (-(torch.arange(-5, 6).double() ** 2) / 4.5).softmax(0)

    def mean(values):
        return torch.conv2d(values, torch.outer(bell, bell)[None, None], padding=5)

    a, b = mean(x), mean(y)
    ssim = (2 * a * b + 1e-4) * (2 * (mean(x * y) - a * b) + 9e-4)
    ssim = ssim / (a**2 + b**2 + 1e-4) / (mean(x**2) - a**2 + mean(y**2) - b**2 + 9e-4)
    (0.8 * (x - y).abs() + 0.2 * (1 - ssim)).sum().backward()
    module, device = backend
    errors = (module.loss_slope(made.to(device), true.to(device)).cpu() - x.grad[:, 0].permute(1, 2, 0)).abs()
    assert errors[(made - true).abs() > 0.05].max() < 3e-3  # L1's corner is rounded


def test_the_gradients_are_the_same_on_any_number_of_cores_and_broken_gaussians_are_left_out():
    cloud, slope = random_cloud(300), np.ones((45, 70, 3), np.float32)
    whole = Drawing([cloud.only(slice(3, None))], VIEW)
    cloud.means_m[0], cloud.log_scales[1], cloud.wxyz[2] = np.nan, 200, 0
    with threads.at_most(2):
        broken = Drawing([cloud], VIEW)
        assert np.array_equal(broken.image, whole.image)
        assert np.array_equal(broken.back(slope)[0].means_m[3:], whole.back(slope)[0].means_m)


def test_a_moving_gaussian_is_drawn_where_it_is_when_its_row_is_exposed():
    view = View(LENS, np.eye(4), offset_s=0.01, readout_s=0.03)
    cloud = specks([[0, 0.25, 1.0]], 1.0, 0.02, 0.9, 0)._replace(velocities_m_s=np.float32([[10, 0, 0]]))
    picture = picture_of(cloud, view)[..., 0] / 1.0
    time_s = 0.01 + 0.03 * (24.5 + 64 * 0.25 - 22) / 45
    assert picture.sum(0) @ np.arange(70) / picture.sum() == pytest.approx(31 + 60 * 10 * time_s, abs=0.05)


def test_a_ply_has_the_usual_columns(tmp_path):
    write_ply(tmp_path / "a.ply", cloud := random_cloud(50))
    rows = trimesh.load(tmp_path / "a.ply").metadata["_ply_raw"]["vertex"]["data"]
    assert len(rows.dtype.names) == 62
    assert rows.dtype.names[:9] == ("x", "y", "z", "nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2")
    assert rows.dtype.names[-8:] == ("opacity", "scale_0", "scale_1", "scale_2", "rot_0", "rot_1", "rot_2", "rot_3")
    assert np.array_equal([rows["f_rest_17"], rows["opacity"]], [cloud.sheens[:, 1, 2], cloud.logits])
    assert rows["rot_0"] == pytest.approx(cloud.wxyz[:, 0] / np.linalg.norm(cloud.wxyz, axis=1))


def clip(camera):
    """A square that slides. The render has it too dark by 20 levels, and all else by 2."""
    for row in range(4):
        true = np.full((48, 64, 3), 60, np.uint8) + np.arange(64, dtype=np.uint8)[:, None] * camera
        true[10:20, 8 * row : 8 * row + 10] = 250
        yield row, true, true - np.where(true == 250, 20, 2).astype(np.uint8)


def test_scores_are_means_over_pictures_that_are_paired_by_name(tmp_path):
    pairs = []
    for camera in 1, 2:
        for row, true, made in clip(camera):
            write_picture(tmp_path / f"truth/Cam{camera}/frame_{row + 8:04}.png", true)
            write_picture(tmp_path / f"my renders/cam{camera}/frame_{row + 8}.BMP", made)
            pairs.append((true, made))
    (tmp_path / "truth/._0008.png").write_text("left by a Mac")
    naming = "--table", tmp_path / "tables", "--method", "=mine", "--scene", "slide"
    done = robostage("score", tmp_path / "my renders", tmp_path / "truth", *naming, "--json")
    result, how = json.loads(done.stdout), {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False}
    assert result["psnr"] == pytest.approx(np.mean([peak_signal_noise_ratio(*each) for each in pairs]))
    assert result["ssim"] == pytest.approx(np.mean([structural_similarity(*each, **how) for each in pairs]), abs=1e-4)
    assert 20 * np.log10(255 / 20) < result["moving_psnr"] < result["psnr"] - 4
    with (tmp_path / "tables/scenes.csv").open() as file:
        assert list(csv.reader(file)) == [["scene", "'=mine"], ["slide", f"{result['psnr']:.2f}"]]

    write_picture(tmp_path / "my renders/cam2/frame_9.BMP", made[:40])
    with pytest.raises(RefusedError, match="cam2/frame_9 is 64x40, and the truth 64x48"):
        scoring.score(tmp_path / "my renders", tmp_path / "truth")
    (tmp_path / "my renders/cam2/frame_9.BMP").unlink()
    with pytest.raises(RefusedError, match="renders lacks 1 of the pictures, such as cam2/frame_9"):
        scoring.score(tmp_path / "my renders", tmp_path / "truth")


def test_a_movie_is_scored_as_its_frames_and_pictures_of_several_cameras_have_no_moving_pixels(tmp_path):
    (tmp_path / "truth").mkdir()
    video.write_h264(tmp_path / "truth/cam00.mp4", [true for _, true, _ in clip(1)], (64, 48), Fraction(30))
    for row, true, _ in clip(1):
        write_picture(tmp_path / f"made/cam00/{row}.png", true)
        write_picture(tmp_path / f"mixed/{row}.png", true // (row + 1))
    assert 35 < scoring.score(tmp_path / "made", tmp_path / "truth")["psnr"] < 60
    assert scoring.score(tmp_path / "mixed", tmp_path / "mixed")["moving_psnr"] is None
    with threads.at_most(2):
        halves = functools.partial(pairing.by_camera, views=2)
        assert scoring.score(tmp_path / "truth", tmp_path / "truth", grouping=halves)["psnr"] == 100


@pytest.mark.parametrize(
    ("name", "views"),
    [("{row}/cam{camera}", None), ("r_{row}{camera}", 2), ("{camera}{row}", 2), ("{camera}{row}", None)],
)
def test_the_cameras_are_told_from_the_frames_however_they_are_numbered(tmp_path, name, views):
    for camera in 1, 2:
        for row, true, made in clip(camera):
            for folder, picture in ("made", made), ("true", true):
                write_picture(tmp_path / f"usual/{folder}/{camera}/{row}.png", picture)
                write_picture(tmp_path / folder / f"{name.format(row=row, camera=camera)}.png", picture)
    if "/" in name or views:
        usual = scoring.score(tmp_path / "usual/made", tmp_path / "usual/true")
        assert scoring.score(
            tmp_path / "made", tmp_path / "true", grouping=lambda true: pairing.by_camera(true, views)
        ) == usual | {"views": 2, "clip_s": 0.13}
    else:
        with pytest.raises(RefusedError, match=r"all over at 13\. Say with --views"):
            scoring.score(tmp_path / "made", tmp_path / "true")


def test_the_tables_vary_the_scene_the_length_and_the_training_time(tmp_path):
    rows = [("a", "x", 5, 60, 20), ("a", "x", 5, 600, 1), ("a", "y", 5, 600, 26), ("a", "x", 2, 600, 30)]
    for method, scene, clip_s, train_s, psnr in [*rows, ("b", "y", 5, None, 10), ("a", "x", 5, 600, 22)]:
        values = {"method": method, "scene": scene, "clip_s": clip_s, "train_s": train_s, "psnr": psnr}
        tables = league.enter(tmp_path, league.Entry(**values, ssim=0, moving_psnr=None))
    assert tables == {
        "scenes": [["scene", "a", "b"], ["x", "22.00", ""], ["y", "26.00", "10.00"]],
        "lengths": [["method", "2 s", "5 s"], ["a", "30.00 (1 of 2)", "24.00"], ["b", "", "10.00 (1 of 2)"]],
        "times": [["method", "60 s", "600 s"], ["a", "20.00 (1 of 2)", "24.00"], ["b", "", ""]],
    }
    (tmp_path / "scores.json").unlink()
    with pytest.raises(RefusedError, match=r"scenes\.csv is not one of these tables"):
        league.enter(tmp_path, league.Entry(**values, ssim=0, moving_psnr=None))
