"""What all the episodes of a LeRobot export have in common, and the columns of each."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robostage.dataset.episode import Episode
from robostage.dataset.exports.options import Options, Tell, each_that_can
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.takes.ledger import by_reason

_POSE_NAMES = ["x", "y", "z", "qx", "qy", "qz", "qw"]
_OPTIONAL = {
    "observation.velocity": "velocity",
    "observation.acceleration": "acceleration",
    "observation.effort": "torque",
    "observation.tool_pose": "tool_pose",
}


class Layout(NamedTuple):
    paths: list[str]
    joint_names: list[str]
    sizes_px: dict[str, tuple[int, int]]
    """Of each camera's video."""
    optional: list[str]
    riding: list[str]
    robot_type: str | None

    def names_of(self, column: str) -> list[str] | None:
        if column.startswith(("camera_pose.", "observation.tool_pose")):
            return _POSE_NAMES
        return self.joint_names if column.startswith(("observation.", "action")) else None

    def columns_of(self, episode: Episode) -> dict[str, Any]:
        order = [episode.joint_names.index(name) for name in self.joint_names]
        columns = {"action": episode.action[:, order], "observation.state": episode.position[:, order]}
        for column in self.optional:
            values = getattr(episode, _OPTIONAL[column])
            columns[column] = values if column == "observation.tool_pose" else values[:, order]
        for camera in self.riding:
            columns[f"camera_pose.{camera}"] = poses.as_vectors(np.asarray(episode.world_from_camera(camera)))
        for camera in self.sizes_px:
            # Before a camera's first frame, which is a flaw of its own, the row has a black one.
            columns[f"offset_s.{camera}"] = np.nan_to_num(episode.offsets_s(camera))
        floats = {name: values.astype(np.float32) for name, values in columns.items()}
        return floats | {"idle": episode.idle, "flawed": episode.flawed_for(list(self.sizes_px))}


class _Facts(NamedTuple):
    joint_names: list[str]
    sizes_px: dict[str, tuple[int, int]]
    dropped: dict[str, str]
    optional: set[str]
    partial: set[str]
    riding: set[str]
    robot_type: str


def _facts(path: str, options: Options) -> _Facts:
    episode = options.episode(path)
    if not np.isfinite(episode.action).all() or not np.isfinite(episode.position).all():
        raise RefusedError(
            f"{path}: its states or commands never name all of {', '.join(episode.joint_names)}. Try --action "
            "next_state"
        )
    sizes_px = {name: options.size_for(episode.size_px(name)) for name in episode.cameras}
    optional = {column for column, part in _OPTIONAL.items() if np.isfinite(getattr(episode, part)).all()}
    partial = {column for column, part in _OPTIONAL.items() if np.isfinite(getattr(episode, part)).any()}
    riding = {name for name in episode.cameras if episode.rides(name) and episode.world_from_camera(name) is not None}
    return _Facts(
        episode.joint_names,
        sizes_px,
        episode.dropped_cameras,
        optional,
        partial,
        riding,
        Path(episode.take.record().rig["arm"]["urdf"]).stem,
    )


def layout_of(paths: Sequence[str], options: Options, tell: Tell) -> Layout:
    """Each episode needs each camera. A take that lacks one that was asked for is left out, or else that camera."""
    facts = dict(each_that_can(lambda path: _facts(path, options), paths, tell))
    every = list(dict.fromkeys(name for own in facts.values() for name in (*own.sizes_px, *own.dropped)))
    cameras = options.cameras_among(every)
    for path, own in list(facts.items()) if options.camera else ():
        if lacking := {
            name: own.dropped.get(name, "it has no such camera") for name in cameras if name not in own.sizes_px
        }:
            tell(f"left out {path}. {by_reason(lacking)}")
            del facts[path]
    if not facts:
        raise RefusedError("no take has all of those cameras")
    for name in list(cameras):
        if lacks := [path for path, own in facts.items() if name not in own.sizes_px]:
            why = facts[lacks[0]].dropped.get(name, "it has no such camera")
            tell(f"dropped {name}, which {len(lacks)} of {len(facts)} takes lack, such as {lacks[0]}: {why}")
            cameras.remove(name)
    if every and not cameras:
        raise RefusedError(
            "no camera is of use in every take. Name some with --camera, to leave out the takes that lack them"
        )
    (first_path, first), *_ = facts.items()
    for path, own in facts.items():
        if sorted(own.joint_names) != sorted(first.joint_names):
            raise RefusedError(
                f"{path} has the joints {', '.join(own.joint_names)}, and {first_path} has others. Export them apart"
            )
        if other := [name for name in cameras if own.sizes_px[name] != first.sizes_px[name]]:
            raise RefusedError(f"{other[0]} has another size in {path} than in {first_path}. Give all one --size")
    counts = Counter(column for own in facts.values() for column in own.optional)
    optional = [column for column in _OPTIONAL if counts[column] == len(facts)]
    if partly := {column for own in facts.values() for column in own.partial} - set(optional):
        tell(f"dropped {', '.join(sorted(partly))}, which some takes or rows lack")
    riding = [name for name in cameras if all(name in own.riding for own in facts.values())]
    return Layout(
        list(facts),
        first.joint_names,
        {name: first.sizes_px[name] for name in cameras},
        optional,
        riding,
        first.robot_type or None,
    )
