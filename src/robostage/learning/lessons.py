"""One take as a policy learns from it, cached as tables and as small frames that are read by memory map."""

import os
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
from robostage.learning.goals import MARKS, goals_of, marks_of
from robostage.policy.card import View
from robostage.policy.shrinking import shrink
from robostage.takes.calibrations import read_drift
from robostage.takes.take import Take

_VERSION = 5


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

    def has_frames(self, camera: str, rows: int) -> bool:
        return (path := self.frames_path(camera)).is_file() and path.stat().st_size == rows * self.size_px**2 * 3


class Lesson:
    def __init__(self, source: Source, tables: dict[str, Any]) -> None:
        self.source, self.digest = source, str(tables["inputs"])
        self.joint_names: list[str] = tables["joint_names"].tolist()
        self.cameras: list[str] = tables["cameras"].tolist()
        self.twin_task = str(tables["twin_task"])
        self.robot_xml: bytes = tables["robot"].tobytes()
        self.position, self.action, self.goals = tables["position"], tables["action"], tables["goals"]
        self.is_sound, self.by_policy = tables["is_sound"], tables["by_policy"]
        self.views = {view.name: view for view in map(View.model_validate_json, tables["views"].tolist())}
        self.marks = {name: tables[f"seen/{name}"] for name in self.views}
        """Where they are in each camera's picture, from -1 to 1, or NaN."""
        self.has_picture = {name: tables[f"sound/{name}"] for name in self.views}
        self.is_placed = {name: bool(tables[f"placed/{name}"]) for name in self.views}
        """Whether its pose is good enough to mark and triangulate with. A real rig's file gives only a rough one."""


def cached(source: Source) -> Lesson | None:
    """None unless it is whole, and was made from the take as it is now."""
    if (tables := load_tables(source.folder / "rows.npz", _inputs(source))) is None:
        return None
    lesson = Lesson(source, tables)
    wanted = [name for name in lesson.cameras if source.cameras is None or name in source.cameras]
    return (
        lesson
        if all(name in lesson.views and source.has_frames(name, len(lesson.position)) for name in wanted)
        else None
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
        rig = episode.take.record().rig
        by_policy = episode.source == "policy"
        # A policy's grip may be the very miss that the operator then stepped in for.
        is_aided_later = np.logical_or.accumulate((episode.source == "teleop")[::-1])[::-1]
        goals = goals_of(episode.tool_pose, episode.action[:, -1], (by_policy & is_aided_later).tolist())
        for camera in episode.cameras:
            is_wanted = source.cameras is None or camera in source.cameras
            if is_wanted and not (camera in views and source.has_frames(camera, len(episode))):
                views[camera], own = _prepare_camera(episode, camera, source, marks_of(goals), rig)
                tables |= {f"{name}/{camera}": values for name, values in own.items()}
        is_finite = np.isfinite(episode.position + episode.action).all(axis=1)
        tables |= {
            "joint_names": np.array(episode.joint_names),
            "robot": np.frombuffer(episode.robot.xml.encode() if episode.robot else b"", np.uint8),
            "position": np.nan_to_num(episode.position).astype(np.float32),
            "action": np.nan_to_num(episode.action).astype(np.float32),
            "goals": goals.astype(np.float32),
            "is_sound": is_finite & ~episode.flawed_for([]),
            "by_policy": by_policy,
            "twin_task": np.array((rig.get("task") or "pick_place") if _is_twin(rig) else ""),
            "cameras": np.array(episode.cameras),
            "views": np.array(list(views.values())),
        }
        tables.pop("inputs", None)
        save_tables(source.folder / "rows.npz", inputs, tables)


def _is_twin(rig: dict[str, Any]) -> bool:
    arm = rig.get("arm", {})
    return bool(arm.get("driver") == "twin" or arm.get("emulated"))


def _prepare_camera(
    episode: Episode, camera: str, source: Source, marks_m: Floats, rig: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    """Its view as JSON, and its tables."""
    is_sound = _write_frames(episode, camera, source) & ~episode.flawed_for([camera])
    known = episode.calibration.cameras[camera] if episode.lens(camera) else None
    known = known.moved(None) if known and not episode.calibration.anchored else known
    is_real = any(each["name"] == camera and not each["driver"].startswith("twin") for each in rig.get("cameras", ()))
    is_placed = bool(known and known.link_from_camera and (known.measured or (_is_twin(rig) and not is_real)))
    change = (drift := read_drift(source.take)) and drift.changed.get(camera)
    is_placed &= not (change and change.has_no_pose)
    view = View(name=camera, calibration=known, latency_s=episode.latency_s(camera))
    seen = _seen(episode, camera, marks_m if is_placed else np.nan * marks_m)
    return view.model_dump_json(), {"sound": is_sound, "placed": np.array(is_placed), "seen": seen}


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


def _seen(episode: Episode, camera: str, points_m: Floats) -> Any:
    seen = np.full((len(episode), MARKS, 2), np.nan, np.float32)
    if (lens := episode.lens(camera)) and (world_from_camera := episode.world_from_camera(camera)) is not None:
        pixels = lens.project(poses.apply(poses.inverse(world_from_camera)[:, None], points_m))
        seen[lens.shows(pixels)] = ((pixels + 0.5) / lens.size_px * 2 - 1)[lens.shows(pixels)]
    return seen
