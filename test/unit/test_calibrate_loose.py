"""`robostage calibrate` on videos and photos of a waved board."""

import json
import tomllib
from functools import partial

import cv2
import numpy as np
import pytest
import yaml
from board_support import BOARD, Cam, print_of, waved, write_photos, write_video
from support import robostage, shared

from robostage.calibration import exchange, loose, solve
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.rig.board import Board
from robostage.rig.calibration import Calibrated, Calibration

CAMS = {
    "left": Cam((640, 480), 560, (-0.2, 0.06, 0.0005, -0.0004, 0), (-0.75, 0.1, 0.45)),
    "middle": Cam((800, 450), 300, (0.02, -0.01, 0, 0), (0.0, -0.1, 0.36)),
    "right <&>": Cam((720, 404), 620, (0.05, 0, 0, 0, 0), (0.8, 0.15, 0.45)),
}
PAIR = {"a": CAMS["left"]._replace(position=(-0.3, 0, 0.75)), "b": CAMS["left"]._replace(position=(0.3, 0.1, 0.75))}
INK = print_of(BOARD)


def calibrate(path, **changes):
    footage = loose.open_loose([path])
    return solve.calibrate(footage, Board(**BOARD | changes), partial(loose.set_clocks_by_flash, footage)).calibration


def check(found, cams, world_from_first=None, most_mm=3):
    """`found` has each camera as the JSON does."""
    frame = np.linalg.inv(next(iter(cams.values())).pose) if world_from_first is None else world_from_first
    for name, cam in cams.items():
        pose, true = np.array(found[name]["world_from_camera"]), frame @ cam.pose
        assert np.linalg.norm((pose - true)[:3, 3]) < most_mm / 1000
        assert poses.angle_deg(pose, true) < 0.3
        assert np.abs(np.subtract(found[name]["K"], cam.matrix)).max() < 3
        assert tuple(found[name]["size"]) == cam.size
        assert found[name]["rms_px"] < 0.3


@pytest.fixture(scope="module")
def pair_photos():
    return {name: cam.film(waved(np.arange(14) * 0.9), INK, seed) for seed, (name, cam) in enumerate(PAIR.items())}


def test_an_inverted_board_joins_cameras_of_mixed_sizes_and_lenses_that_never_all_see_it(tmp_path):
    boards = waved(np.arange(0, 14, 0.2), turn_deg=30)
    for seed, (name, cam) in enumerate(CAMS.items()):
        hidden = [None if board[0, 2] * cam.position[0] < 0 else board for board in boards]
        write_video(tmp_path / f"{name}.MP4", cam.film(hidden, ~INK, seed))
    write_video(tmp_path / "blind.mp4", CAMS["left"].film([None] * 10, INK))
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    (tmp_path / "board.yaml").write_text(yaml.safe_dump(BOARD))
    result = robostage(
        "calibrate",
        *sorted(tmp_path.glob("*.[mM]*")),
        "--board",
        "board.yaml",
        "--out",
        "c.json",
        "--json",
        cwd=tmp_path,
    )
    found = json.loads(result.stdout)
    check(found["cameras"], CAMS)
    assert [camera["model"] for camera in found["cameras"].values()] == ["pinhole", "fisheye", "pinhole"]
    assert (found["anchored"], found["format_version"], result.returncode) == (False, 1, 1)
    assert "blind: it never saw the board" in result.stderr
    assert "damaged" in found["unplaced"]["broken"]
    report = (tmp_path / "c.report.html").read_text()
    assert "right &lt;&amp;&gt;" in report
    assert report.count("<img") == 4


def test_a_camera_that_runs_late_is_allowed_for_and_one_that_started_seconds_later_is_refused(tmp_path):
    cams = PAIR | {"c": PAIR["a"]._replace(position=(0, 0.3, 0.75))}
    for (name, cam), late_s in zip(cams.items(), (0, 0.07, 2.0), strict=True):
        write_video(tmp_path / f"{name}.mp4", cam.film(waved(np.arange(0, 9, 0.2) - late_s), INK))
    found = calibrate(tmp_path)
    check(found.brief()["cameras"], PAIR)
    assert "not be from the same moments" in found.unplaced["c"]


def test_turned_photos_and_each_cameras_own_numbering_just_work(tmp_path, pair_photos):
    turned = [np.rot90(grey, number % 4 * (number % 3 == 1)) for number, grey in enumerate(pair_photos["a"])]
    write_photos(tmp_path / "a", turned, "IMG_{}.PNG")
    folder = write_photos(tmp_path / "b", [], "")
    for number, grey in enumerate(pair_photos["b"]):
        # A JPEG whose EXIF says to show it on its side.
        exif = b"Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0" + bytes([1 + 5 * (number % 2)]) + bytes(7)
        jpeg = cv2.imencode(".jpg", grey)[1].tobytes()
        (folder / f"IMG_{number + 5}.jpg").write_bytes(
            jpeg[:2] + b"\xff\xe1" + (len(exif) + 2).to_bytes(2) + exif + jpeg[2:]
        )
    check(calibrate(tmp_path).brief()["cameras"], PAIR)


def test_a_board_that_starts_at_its_measured_place_anchors_the_cameras(tmp_path):
    boards = waved(np.array([0, 0, *np.arange(12) * 0.9]))
    for name, cam in PAIR.items():
        write_photos(tmp_path / name, cam.film(boards, INK), name + "_{}.png")
    (tmp_path / "b" / "b_5.png").unlink()
    found = calibrate(tmp_path, place={"centre_m": (0.4, 0.1, 0), "rpy_deg": (0, 0, 90)})
    assert found.anchored
    check(
        found.brief()["cameras"],
        PAIR,
        poses.pose((0.4, 0.1, 0), [[0, -1, 0], [1, 0, 0], [0, 0, 1]]) @ np.linalg.inv(boards[0]),
    )


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"dictionary": "DICT_4X4_50"}, "are of the dictionary DICT_5X5_50, and its file says DICT_4X4_50"),
        ({"columns": 5, "rows": 7}, "7 columns and 5 rows"),
        ({"rows": 4}, "7 columns and 5 rows"),
        ({"rows": 6}, "no camera saw its last 1 of 6 rows"),
        ({"marker_m": 0.025}, r"a marker is about 7\d% of a square"),
        ({"first_id": 20}, "with first_id 0"),
    ],
)
def test_a_wrong_board_is_named(tmp_path, pair_photos, changes, said):
    for name, greys in pair_photos.items():
        write_photos(tmp_path / name, greys[:6])
    with pytest.raises(RefusedError, match=said):
        calibrate(tmp_path, **changes)


def test_a_board_that_never_tilts_fits_well_and_is_still_refused_unless_the_lenses_are_given(tmp_path):
    for name, cam in PAIR.items():
        write_photos(tmp_path / "photos" / name, cam.film(waved(np.arange(12) * 0.9, tilt_deg=0), INK))
    with pytest.raises(RefusedError, match=r"error is only 0\.\d\d px.*too little variety"):
        calibrate(tmp_path / "photos")
    known = {name: Calibrated(size=c.size, K=c.matrix.tolist(), distortion=c.distortion) for name, c in PAIR.items()}
    Calibration(source="imported", cameras=known).save(tmp_path / "lenses.json")
    exchange.give_lenses(footage := loose.open_loose([tmp_path / "photos"]), tmp_path / "lenses.json")
    check(solve.calibrate(footage, Board(**BOARD), str).calibration.brief()["cameras"], PAIR)


def test_disconnected_stabilised_and_resized_cameras_are_each_named(tmp_path, pair_photos):
    later = waved(np.arange(20, 30) * 0.9)
    for name, cam in PAIR.items():
        write_photos(tmp_path / name, pair_photos[name])
        write_photos(tmp_path / f"far_{name}", cam.film(later, INK), "late{}.png")
    shaken = [np.roll(grey, (number % 3, number % 2), axis=(0, 1)) for number, grey in enumerate(pair_photos["a"])]
    write_photos(tmp_path / "shaken", shaken)
    write_photos(tmp_path / "resized", [*pair_photos["a"][:9], pair_photos["a"][9][::2, ::2]])
    found = calibrate(tmp_path)
    check(found.brief()["cameras"], PAIR)
    assert "disconnected group (far_a, far_b)" in found.unplaced["far_b"]
    assert "stabilised" in found.unplaced["shaken"]
    assert "resolution of 09.png is 320x240" in found.unplaced["resized"]


def test_nothing_but_a_calibration_is_written_over_and_that_is_kept(tmp_path, pair_photos):
    folders = [write_photos(tmp_path / name, greys) for name, greys in pair_photos.items()]
    (board := tmp_path / "board.yaml").write_text(yaml.safe_dump(BOARD))
    assert "would be written over" in robostage("calibrate", *folders, "--board", board, "--out", board).stderr
    Calibration(source="rig", cameras={}).save(out := tmp_path / "out.json")
    before, result = out.read_text(), robostage("calibrate", *folders, "--board", board, "--out", out)
    assert result.returncode == 0, result.stderr
    assert "unanchored" in result.stdout
    assert [path.read_text() for path in tmp_path.glob("out.2*.json")] == [before]


def test_four_real_webcams_are_as_far_apart_as_their_own_project_found():
    folder = shared("data/charuco_4cam")
    found = calibrate(folder, columns=4, rows=5, square_m=0.054, marker_m=0.0405, dictionary="DICT_4X4_1000")
    theirs = tomllib.loads((folder / "camera_array.toml").read_text())["cameras"]
    centres = [-np.transpose(theirs[n]["rotation"]) @ theirs[n]["translation"] for n in "0123"]
    ours = [found.cameras[f"cam_{n}"].mount[:3, 3] for n in "0123"]
    apart = [np.linalg.norm(np.array(each)[:, None] - each, axis=2) for each in (centres, ours)]
    assert np.abs(apart[0] - apart[1]).max() < 0.06
    assert max(camera.rms_px for camera in found.cameras.values()) < 0.5
