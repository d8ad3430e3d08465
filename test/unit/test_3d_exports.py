"""Each 3D format is read by its own conventions, and must put the twin's gripper where the picture has it."""

import json
import re
from dataclasses import replace

import av
import cv2
import numpy as np
import pycolmap
import pytest
from support import robostage, share_dir, sim_rig, write_rig

from robostage.dataset.episode import Episode
from robostage.dataset.exports import mosaic, radiance
from robostage.dataset.exports.options import Options
from robostage.dataset.processing import process
from robostage.rig.calibration import Calibrated, Calibration
from robostage.rig.frames import world_from_link
from robostage.rig.loader import load_lab
from robostage.sync.result import Alignment, Video
from robostage.sync.take import save_alignment
from robostage.twin.optics import true_lens
from robostage.twin.scene import true_link_from_camera
from robostage.twin.staging import stage_take

HOME = np.array(sim_rig()["arm"]["home_rad"])
STOPS = [HOME, HOME + np.array([0.45, 0.3, -0.2, 0, -0.1, 0])]
OPTIONS = Options(fps=2, held_out=2, camera=("dslr*",))
MARK_M = 0.0, 0.0, 0.03


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    """The gripper holds a green cube. The last of its six DSLRs is out of sync."""
    folder = tmp_path_factory.mktemp("3d")
    shape = f'<origin xyz="0 0 {MARK_M[2]}"/><geometry><box size="0.03 0.03 0.03"/></geometry>'
    cube = f'<visual>{shape}<material name="green"><color rgba="0 1 0 1"/></material></visual>'
    urdf = re.sub('(<link name="link_tcp") ?/>', rf"\1>{cube}</link>", (share_dir() / "urdf/xarm6.urdf").read_text())
    (folder / "arm.urdf").write_text(urdf)
    dome = sim_rig()["dome"] | {"count": 6, "size_px": [480, 270], "elevation_deg": [5, 20]}
    lab = load_lab(write_rig(folder, dome=dome, arm=sim_rig()["arm"] | {"urdf": "arm.urdf"}))
    cameras = {
        c.name: Calibrated.of(true_lens(c), measured=True).moved(true_link_from_camera(c)) for c in lab.rig.all_cameras
    }
    take = stage_take(
        replace(lab, measured=Calibration(source="scene", cameras=cameras)), folder / "takes", STOPS, rate_hz=10
    )
    videos = [Video(path=str(take.movies(c.name)[0]), camera=c.name, start_s=0.35) for c in lab.rig.dslrs]
    videos[-1].start_s, videos[-1].problem = None, "it shows no flash"
    (take.path / "derived").mkdir()
    save_alignment(take, Alignment(videos=videos))
    process(take)
    cubes_m = [
        world_from_link(lab.robot, "link_tcp", dict(zip(lab.robot.joint_names, q, strict=False))) @ (*MARK_M, 1)
        for q in STOPS
    ]
    return str(take.path), [cubes_m[0], cubes_m[0], cubes_m[1]]


def check(sightings):
    """Each is a picture, and where the format says that the cube is, with the first pixel's centre at 0.5."""
    errors_px = []
    for picture, pixel in sightings:
        green = (picture[..., 1] > picture[..., 0] + 50.0) & (picture[..., 1] > picture[..., 2] + 50.0)
        errors_px += [np.hypot(*(np.argwhere(green).mean(axis=0)[::-1] + 0.5 - pixel))] if green.sum() > 100 else []
    assert len(errors_px) >= 10
    assert np.median(errors_px) < 0.5


def by_opengl(matrix, point, focal_px, centre_px):
    x, y, z, _ = np.linalg.inv(matrix) @ point
    return np.array([x, -y]) / -z * focal_px + centre_px


def test_nerfstudio(take, tmp_path):
    radiance.nerfstudio(take[0], tmp_path, OPTIONS, print)
    meta = json.loads((tmp_path / "transforms.json").read_text())
    views = [(f, take[1][round(2 * f["time"])]) for f in meta["frames"]]
    check(
        (
            cv2.imread(str(tmp_path / f["file_path"])),
            by_opengl(f["transform_matrix"], cube, f["fl_x"], (f["cx"], f["cy"])),
        )
        for f, cube in views
    )
    assert (len(meta["train_filenames"]), len(meta["test_filenames"]), "dslr05" in json.dumps(meta)) == (9, 6, False)
    assert not {name.split("/")[1] for name in meta["train_filenames"]} & {
        name.split("/")[1] for name in meta["test_filenames"]
    }
    points = pycolmap.Reconstruction()
    points.import_PLY(str(tmp_path / meta["ply_file_path"]))
    assert np.mean([abs(point.xyz[2]) < 0.003 for point in points.points3D.values()]) > 0.2  # the table, by depth


def test_colmap(take, tmp_path):
    radiance.colmap(take[0], tmp_path, OPTIONS, print)
    models = {row: pycolmap.Reconstruction(tmp_path / f"{row:06}/sparse/0") for row in range(3)}
    views = [(row, image) for row, model in models.items() for image in model.images.values()]
    check(
        (cv2.imread(str(tmp_path / f"{row:06}/images" / image.name)), image.project_point(take[1][row][:3]))
        for row, image in views
    )
    assert {camera.model_name for camera in models[0].cameras.values()} == {"PINHOLE"}


def test_dnerf(take, tmp_path):
    radiance.dnerf(take[0], tmp_path, OPTIONS, print)
    about, sightings = json.loads((tmp_path / "scene.json").read_text()), []
    for meta in (json.loads((tmp_path / f"transforms_{split}.json").read_text()) for split in ("train", "test")):
        assert (meta["frames"][0]["time"], meta["frames"][-1]["time"]) == (0, 1)
        for frame in meta["frames"]:
            bgra = cv2.imread(str(tmp_path / f"{frame['file_path']}.png"), cv2.IMREAD_UNCHANGED)
            cube = np.append(about["scale"] * (take[1][round(2 * frame["time"])][:3] - about["centre_m"]), 1)
            focal_px = bgra.shape[1] / 2 / np.tan(meta["camera_angle_x"] / 2)
            sightings.append(
                (bgra, by_opengl(frame["transform_matrix"], cube, focal_px, np.divide(bgra.shape[1::-1], 2)))
            )
            assert 3.5 < np.linalg.norm(np.array(frame["transform_matrix"])[:3, 3]) < 4.5
            assert bgra[..., 3].all()
    check(sightings)


def test_n3dv(take, tmp_path):
    result = robostage("export", take[0], "--format", "n3dv", "--out", tmp_path / "out", "--fps", 2, "--held-out", 2)
    assert "dslr05: it is out of sync" in result.stderr
    sightings, about = [], json.loads((tmp_path / "out/scene.json").read_text())
    for row, path in zip(
        np.load(tmp_path / "out/poses_bounds.npy"), sorted(tmp_path.glob("out/cam*.mp4")), strict=True
    ):
        matrix = row[:15].reshape(3, 5)
        with av.open(str(path)) as video:
            for frame, cube in zip(video.decode(video=0), take[1], strict=True):
                down, right, back = matrix[:, :3].T @ (cube[:3] - matrix[:, 3])
                assert row[15] < -back < row[16]
                sightings.append(
                    (
                        frame.to_ndarray(format="rgb24"),
                        np.array([right, down]) / -back * matrix[2, 4] + matrix[1::-1, 4] / 2,
                    )
                )
    check(sightings)
    assert [about["files"][name] for name in about["held_out"]] == ["cam00.mp4", "cam01.mp4"]


def test_rows_are_idle_while_the_arm_stands_and_trimmed_from_the_ends(take):
    episode = Episode(take[0], 20, "next_state")
    assert np.array_equal(episode.idle, (episode.times_s < 0.775) | (episode.times_s >= 1.275))
    assert np.array_equal(Episode(take[0], 20, "next_state", trim_idle=True).times_s, episode.times_s[~episode.idle])


def test_a_mosaic_shows_each_view(take, tmp_path):
    assert len(mosaic.write(take[0], tmp_path, Options(fps=2), print)[1]) == 6
    with av.open(str(next(tmp_path.glob("*.mp4")))) as video:
        rgb, *others = (frame.to_ndarray(format="rgb24") for frame in video.decode(video=0))
    green = (rgb[..., 1] > rgb[..., 0] + 50.0) & (rgb[..., 1] > rgb[..., 2] + 50.0)
    assert (len(others), cv2.connectedComponents(green.astype(np.uint8))[0] - 1 >= 5) == (2, True)
