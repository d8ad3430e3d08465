"""A calibration's report: one page that needs no other file."""

import base64
import html
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.figure import Figure

from robostage import files
from robostage.calibration.outline import arm_mask
from robostage.calibration.result import Result
from robostage.calibration.summary import COLUMNS, headline, rows_of
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.jobs import threads
from robostage.rig.frames import world_from_links

_TILE_PX = 640
_MOST_DOTS = 1200
_AXIS_M = 0.1
_HEAD = '<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>Calibration</title>'
_STYLE = """
body {font: 15px sans-serif; margin: 2em auto; max-width: 1400px; padding: 0 1em; color: #222}
table {border-collapse: collapse} td, th {padding: 2px 12px; text-align: right}
td:first-child, th:first-child {text-align: left}
tr:nth-child(even) {background: #f2f2f2} .bad {color: #b00020} img {max-width: 100%}
.views {display: grid; grid-template-columns: repeat(auto-fill, minmax(420px, 1fr)); gap: 10px} figure {margin: 0}
"""


def check_report(path: Path) -> None:
    if path.exists() and not path.read_bytes().startswith(_HEAD.encode()):
        raise RefusedError(f"{path} is not a calibration's report, and would be written over. Name another file")


def write_report(result: Result, path: Path) -> None:
    calibration, text = result.calibration, html.escape
    names = list(calibration.cameras)
    tiles = threads.each(lambda name: _image(_tile(result, name), "jpeg"), names)
    has_arm = result.robot is not None and calibration.anchored
    drawn = (
        "The yellow line is the arm, from its joints and this calibration, with hidden parts too: it should hug "
        "the arm. "
    )
    page = [
        f"{_HEAD}<style>{_STYLE}</style>",
        f"<h1>Calibration</h1><p>{text(headline(calibration))}</p>",
        *(
            f'<p class="bad">{text(name)} was not placed: {text(why)}.</p>'
            for name, why in calibration.unplaced.items()
        ),
        *(
            f"<p>{text(note[0].upper() + note[1:] if note.startswith('the ') else note)}.</p>"
            for note in calibration.notes
        ),
        _image(_plots(result), "png"),
        "<h2>Cameras</h2><p>The error is on observations that the fit was not given. Coverage is the share "
        "of the image "
        "that held observations, and the lens is a guess outside it. Each ± is two standard deviations.</p>",
        f"<table>{_row(COLUMNS, 'th')}{''.join(_row(row, 'td') for row in rows_of(calibration))}</table>",
        f"<h2>Views</h2><p>{drawn * has_arm}Dots are observations, from green for no error to red for a pixel or more. "
        "The red, green and blue lines are the world's x, y and z.</p>",
        '<div class="views">',
        *(
            f"<figure>{tile}<figcaption>{text(name)}</figcaption></figure>"
            for name, tile in zip(names, tiles, strict=True)
        ),
        "</div></html>",
    ]
    files.write_whole(path, "\n".join(page))


def _row(cells: Iterable[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _image(data: bytes, kind: str) -> str:
    return f'<img alt="" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'


def _world_from_camera(result: Result, name: str) -> Floats:
    camera, joints = result.calibration.cameras[name], result.evidence[name].joints
    if result.robot is None or joints is None:
        return np.array(camera.link_from_camera)
    return np.asarray(world_from_links(result.robot, joints[None])[camera.link][0] @ np.array(camera.link_from_camera))


def _tile(result: Result, name: str) -> bytes:
    camera, seen = result.calibration.cameras[name], result.evidence[name]
    scale = _TILE_PX / max(camera.size)
    lens = camera.lens.resized((round(camera.size[0] * scale), round(camera.size[1] * scale)))
    way = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    bgr = cv2.cvtColor(cv2.resize(seen.grey, lens.size_px, interpolation=way), cv2.COLOR_GRAY2BGR)
    step = len(seen.pixels) // _MOST_DOTS + 1
    for pixel, badness in zip(
        ((seen.pixels[::step] + 0.5) * scale).astype(int), seen.errors_px[::step].clip(0, 1), strict=True
    ):
        cv2.circle(bgr, pixel.tolist(), 1, (0, 230 * min(2 - 2 * badness, 1), 255 * min(2 * badness, 1)), -1)
    if result.robot and seen.joints is not None and result.calibration.anchored:
        mask = arm_mask(result.robot, seen.joints, lens, camera.link, np.array(camera.link_from_camera))
        cv2.drawContours(
            bgr, cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0], -1, (0, 255, 255), 1, cv2.LINE_AA
        )
    ends_px = lens.project(poses.apply(poses.inverse(_world_from_camera(result, name)), _AXIS_M * np.eye(4, 3, -1)))
    for end_px, colour in zip(ends_px[1:], [(0, 0, 255), (0, 255, 0), (255, 80, 0)], strict=True):
        if lens.shows(np.array([ends_px[0], end_px]), -_TILE_PX).all():
            cv2.line(bgr, ends_px[0].astype(int).tolist(), end_px.astype(int).tolist(), colour, 2, cv2.LINE_AA)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()


def _plots(result: Result) -> bytes:
    figure = Figure(figsize=(14, 6.5), layout="constrained")
    for number, (elevation_deg, azimuth_deg) in enumerate([(22, -55), (90, -90)], 1):
        axes: Any = figure.add_subplot(1, 2, number, projection="3d", proj_type="persp" if number == 1 else "ortho")
        _draw_dome(result, axes, labels=number == 2 or len(result.calibration.cameras) <= 16)
        axes.view_init(elevation_deg, azimuth_deg)
    axes.set(zticks=[], zlabel="")
    figure.savefig(png := io.BytesIO(), format="png", dpi=100)
    return png.getvalue()


def _draw_dome(result: Result, axes: Any, labels: bool) -> None:
    calibration = result.calibration
    # With no anchor the world is a camera's, whose y is down.
    is_upright = calibration.anchored or len(result.board_outlines_m) == 1
    turn = np.eye(4) if is_upright else poses.pose(rotation=[[1, 0, 0], [0, 0, 1], [0, -1, 0]])
    placed = {name: turn @ _world_from_camera(result, name) for name in calibration.cameras}
    boards_m = poses.apply(turn, result.board_outlines_m)
    extent_m = np.vstack([[pose[:3, 3] for pose in placed.values()], boards_m.reshape(-1, 3)])
    reach_m = 0.045 * np.ptp(extent_m, axis=0).max()

    def line(points_m: Floats | Sequence[Floats], **style: object) -> None:
        axes.plot(*np.transpose(points_m), **style)

    for name, pose in placed.items():
        lens = calibration.cameras[name].lens
        rim_m = poses.apply(pose, reach_m * lens.rays(np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * lens.size_px))
        line(np.vstack([rim_m, pose[:3, 3]])[[0, 1, 2, 3, 0, 4, 1, 2, 4, 3]], color="tab:blue", linewidth=0.8)
        if labels:
            axes.text(*pose[:3, 3], name, fontsize=6 if len(placed) > 16 else 9, parse_math=False)
    for outline_m in boards_m[:: len(boards_m) // 30 + 1]:
        line(outline_m, color="tab:orange", linewidth=0.8)
    low_m, high_m = extent_m.min(axis=0) - 2 * reach_m, extent_m.max(axis=0) + 2 * reach_m
    points_m = poses.apply(turn, np.reshape(calibration.points_m, (-1, 3)))
    axes.scatter(*points_m[((points_m > low_m) & (points_m < high_m)).all(axis=1)].T, s=0.3, color="0.35", linewidths=0)
    joints = next(iter(result.evidence.values())).joints
    if result.robot and joints is not None and calibration.anchored:
        links = world_from_links(result.robot, joints[None])
        line(
            [np.zeros(3), *(links[joint.child][0, :3, 3] for joint in result.robot.arm_joints)],
            color="tab:red",
            linewidth=3,
        )
    names = "xyz" if is_upright else ["x", "z", "-y"]
    axes.set(**{f"{a}lim": (low, high) for a, low, high in zip("xyz", low_m, high_m, strict=True)})
    axes.set(**{f"{a}label": f"{name}, m" for a, name in zip("xyz", names, strict=True)})
    axes.set_box_aspect(high_m - low_m, zoom=0.95)
    axes.locator_params(nbins=5)
