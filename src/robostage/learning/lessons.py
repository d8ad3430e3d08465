"""One take as a policy learns from it, cached as tables and as small frames that are read by memory map."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash
from av.video.reformatter import VideoReformatter

from robostage import files
from robostage.dataset.episode import Episode
from robostage.dataset.index import load_tables, save_tables
from robostage.dataset.processing import inputs_of, process
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.policy.card import View
from robostage.policy.shrinking import shrink
from robostage.takes.take import Take

POINTS = 3
"""Where the tool next grasps, where it next lets go, and where it is."""
_VERSION = 1
_GRIP_M, _SETTLED_M = 0.015, 0.002


class Source(NamedTuple):
    take: Path
    cache: Path | None
    rate_hz: float
    size_px: int
    cameras: tuple[str, ...] | None
    """None for all."""

    @property
    def folder(self) -> Path:
        name = f"frames-{self.size_px}-{self.rate_hz:g}"
        if self.cache is None:
            return self.take / "derived" / name
        return self.cache / f"{self.take.name}-{xxhash.xxh32_hexdigest(os.fsencode(self.take))}" / name

    def frames_path(self, camera: str) -> Path:
        return self.folder / f"{camera}.rgb"


class Lesson:
    def __init__(self, source: Source, tables: dict[str, Any]) -> None:
        self.source, self.digest = source, str(tables["inputs"])
        self.joint_names: list[str] = tables["joint_names"].tolist()
        self.robot_xml: bytes = tables["robot"].tobytes()
        self.position, self.action, self.points_m = tables["position"], tables["action"], tables["points"]
        self.is_sound, self.by_policy = tables["is_sound"], tables["by_policy"]
        self.views = {view.name: view for view in map(View.model_validate_json, tables["views"].tolist())}
        self.points_seen = {name: tables[f"seen/{name}"] for name in self.views}
        """Where the points are in each camera's picture, from -1 to 1, or NaN."""
        self.has_picture = {name: tables[f"sound/{name}"] for name in self.views}


def cached(source: Source) -> Lesson | None:
    """None unless it is whole, and was made from the take as it is now."""
    if (tables := load_tables(source.folder / "rows.npz", _inputs(source))) is None:
        return None
    lesson, size = Lesson(source, tables), len(tables["position"]) * source.size_px**2 * 3
    wanted = {name for name in tables["cameras"].tolist() if source.cameras is None or name in source.cameras}
    paths = map(source.frames_path, wanted)
    return (
        lesson if wanted <= set(lesson.views) and all(p.is_file() and p.stat().st_size == size for p in paths) else None
    )


def _inputs(source: Source) -> str:
    return f"{_VERSION} {inputs_of(Take(source.take))}"


def prepare(source: Source) -> None:
    process(Take(source.take))
    inputs = _inputs(source)
    source.folder.mkdir(parents=True, exist_ok=True)
    with (
        files.waiting_for_lock(source.folder / ".lock"),
        Episode(source.take, source.rate_hz, trim_idle=True) as episode,
    ):
        if cached(source):  # another trainer has just made it
            return
        tables = load_tables(source.folder / "rows.npz", inputs) or {"views": np.zeros(0, str)}
        views = {View.model_validate_json(text).name: text for text in tables["views"].tolist()}
        points_m = points_of(episode.tool_pose[:, :3], episode.action[:, -1])
        for camera in episode.cameras:
            if source.cameras is None or camera in source.cameras:
                is_sound = _write_frames(episode, camera, source) & ~episode.flawed_for([camera])
                known = episode.calibration.cameras[camera] if episode.lens(camera) else None
                views[camera] = View(
                    name=camera, calibration=known, latency_s=episode.latency_s(camera)
                ).model_dump_json()
                tables |= {f"sound/{camera}": is_sound, f"seen/{camera}": _seen(episode, camera, points_m)}
        is_finite = np.isfinite(episode.position + episode.action).all(axis=1)
        tables |= {
            "joint_names": np.array(episode.joint_names),
            "robot": np.frombuffer(episode.robot.xml.encode() if episode.robot else b"", np.uint8),
            "position": np.nan_to_num(episode.position).astype(np.float32),
            "action": np.nan_to_num(episode.action).astype(np.float32),
            "points": points_m.astype(np.float32),
            "is_sound": is_finite & ~episode.flawed_for([]),
            "by_policy": episode.source == "policy",
            "cameras": np.array(episode.cameras),
            "views": np.array(list(views.values())),
        }
        tables.pop("inputs", None)
        save_tables(source.folder / "rows.npz", inputs, tables)


def _write_frames(episode: Episode, camera: str, source: Source) -> Any:
    """Returns which rows have a frame of their own."""
    path, damaged, to_rgb = source.frames_path(camera), dict[int, float](), VideoReformatter()
    with files.partial_path(path).open("wb") as file:
        for frame in episode.pictures(camera, damaged):
            file.write(
                shrink(
                    np.asarray(to_rgb.reformat(frame, format="rgb24", threads=1).to_ndarray(), np.uint8), source.size_px
                ).data
            )
    files.partial_path(path).replace(path)
    return np.isfinite(episode.offsets_s(camera)) & ~np.isin(np.arange(len(episode)), list(damaged))


def grips(opening_m: Sequence[float]) -> list[tuple[int, int | None]]:
    """The row at which each closing of the gripper began, and that of its release."""
    turns, extreme_m, since, sign = [], opening_m[0], 0, 1
    for row, value_m in enumerate(opening_m):
        if sign * (value_m - extreme_m) >= -_SETTLED_M:
            extreme_m, since = sign * max(sign * value_m, sign * extreme_m), row
        elif sign * (extreme_m - value_m) > _GRIP_M:
            turns.append(since)
            extreme_m, since, sign = value_m, row, -sign
    return list(zip(turns[::2], [*turns[1::2], None], strict=False))


def points_of(tool_m: Floats, opening_m: Floats) -> Floats:
    """From forward kinematics alone. What is held is at the tool, and after the last release it stays there."""
    points_m, first = np.full((len(tool_m), POINTS, 3), np.nan), 0
    points_m[:, 2] = tool_m
    for grasp, release in grips(opening_m.tolist()):
        points_m[first:grasp, 0], points_m[grasp:, 0] = tool_m[grasp], tool_m[grasp:]
        if release is not None:
            points_m[first:, 1], points_m[release:, 0], first = tool_m[release], tool_m[release], release + 1
    return points_m


def _seen(episode: Episode, camera: str, points_m: Floats) -> Any:
    seen = np.full((len(episode), POINTS, 2), np.nan, np.float32)
    if (lens := episode.lens(camera)) and (world_from_camera := episode.world_from_camera(camera)) is not None:
        pixels = lens.project(poses.apply(poses.inverse(world_from_camera)[:, None], points_m))
        seen[lens.shows(pixels)] = ((pixels + 0.5) / lens.size_px * 2 - 1)[lens.shows(pixels)]
    return seen
