"""Adds depth to a take's camera, from a neighbour or from its own infrared pair."""

import contextlib
import functools
import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robostage import files
from robostage.dataset.episode import Episode
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.messages import images, motion, topics
from robostage.messages.bag_reader import open_bag
from robostage.rig.cameras import infrared_frames
from robostage.stereo.examples import write_image
from robostage.stereo.model import StereoModel
from robostage.stereo.rectifying import Aligner, Eye, common_from_rectified
from robostage.stereo.seeing import MOST_SKEW_FRAMES, Frames, Seer, check_skew
from robostage.takes import added_depth
from robostage.takes.timed import read_timed

INFRARED = "infrared"
type _Moments = Iterator[tuple[float, Callable[[], Frames] | None]]
"""Each frame's stamp, and how to decode its pair, if it has one."""


class Asked(NamedTuple):
    camera: str
    other: str | None
    width_px: int
    nearest_m: float


def _eye(episode: Episode, camera: str) -> Eye:
    episode.size_px(camera)  # which refuses one that the take lacks, or could not sync
    known, simulated = (
        episode.calibration.cameras.get(camera),
        episode.take.record().rig.get("arm", {}).get("driver") == "twin",
    )
    if (
        known is None
        or known.mount is None
        or (lens := episode.lens(camera)) is None
        or not (known.measured or simulated)
    ):
        raise RefusedError(f"{episode.take.path}: {camera} is not calibrated. `robostage calibrate` measures it")
    return Eye(camera, lens, known.mount)


def neighbour(episode: Episode, left: Eye) -> str:
    """The nearest camera that makes a pair with it."""
    fitting, link = [], episode.calibration.cameras[left.name].link
    for name in episode.cameras:
        with contextlib.suppress(RefusedError):
            common_from_rectified(left, right := _eye(episode, name))
            if episode.calibration.cameras[name].link == link and right.lens.size_px == left.lens.size_px:
                fitting.append((np.linalg.norm((right.common_from_eye - left.common_from_eye)[:3, 3]), name))
    if not fitting:
        raise RefusedError(f"{episode.take.path}: no camera is near enough to {left.name}, and on its right")
    return min(fitting)[1]


def _of_two(episode: Episode, left: Eye, right: Eye) -> _Moments:
    names, links = (left.name, right.name), {episode.calibration.cameras[each.name].link for each in (left, right)}
    if len(links) > 1 or any(map(episode.roams, names)):
        raise RefusedError(f"{left.name} and {right.name} are not fixed to each other")
    rate_hz, times_s = episode.frame_rate_hz(left.name), episode.frame_times_s(left.name)
    others_s = episode.frame_times_s(right.name)
    nearest = np.searchsorted((others_s[1:] + others_s[:-1]) / 2, times_s)
    wanted = np.flatnonzero(
        (times_s > episode.times_s[0] - 1 / rate_hz) & (times_s < episode.times_s[-1] + 1 / rate_hz)
    )
    skews_s = abs(others_s[nearest] - times_s)
    check_skew(*names, float(np.median(skews_s[wanted])) if len(wanted) else np.inf, rate_hz)
    # A live camera's latency is measured only where the arm moves enough.
    is_timed = all(episode.latency_s(name) or name not in episode.take.record().live_cameras for name in names)

    @functools.lru_cache(maxsize=4)
    def picture(camera: str, number: int) -> Any:
        return episode.numbered_picture(camera, number).to_ndarray(format="rgb24")

    def frames(number: int) -> Frames:
        before, skew_frames = picture(left.name, max(number - 1, 0)), skews_s[number] * rate_hz + (not is_timed)
        return Frames(picture(left.name, number), picture(right.name, nearest[number]), skew_frames, before)

    for number in wanted.tolist():
        is_paired = skews_s[number] * rate_hz <= MOST_SKEW_FRAMES
        yield times_s[number] + episode.latency_s(left.name), functools.partial(frames, number) if is_paired else None


def _infrared_eyes(episode: Episode, camera: str) -> list[Eye]:
    """The pair, and then the colour camera, in whose frame they are."""
    names, frames = topics.CameraTopics(camera), infrared_frames(camera)
    infos, lenses, mounts = (
        [info.name for _, info in names.infrared] + [names.colour_info.name],
        {},
        dict[str, Floats](),
    )
    episode.size_px(camera)
    with open_bag(episode.take.bag) as bag:
        for topic, _, message in read_timed(bag, episode.take.record(), [*infos, topics.TF_STATIC.name]):
            if topic in infos:
                lenses[topic] = images.lens_of(message)
            else:
                mounts |= {child: pose for _, child, pose in motion.edges_of(message) if child in frames}
            if (len(lenses), len(mounts)) == (3, 2):
                pair = [Eye(frame, lenses[info], mounts[frame]) for frame, info in zip(frames, infos, strict=False)]
                return [*pair, Eye(camera, episode.lens(camera) or lenses[infos[2]], poses.pose())]
    raise RefusedError(
        f"{episode.take.path}: {camera} has no infrared pair. The rig asks for one with `infrared: true`"
    )


def _of_infrared(episode: Episode, camera: str) -> _Moments:
    sides = [image.name for image, _ in topics.CameraTopics(camera).infrared]
    waiting: dict[str, dict[Any, Any]] = {side: {} for side in sides}
    with open_bag(episode.take.bag) as bag:
        for topic, stamp_s, message in read_timed(bag, episode.take.record(), sides):
            waiting[topic] = dict(list(waiting[topic].items())[-topics.FRAMES.depth :]) | {stamp_s: message}
            if all(stamp_s in each for each in waiting.values()):
                left, right = (images.rgb_of(each.pop(stamp_s)) for each in waiting.values())
                yield stamp_s, functools.partial(Frames, left, right)


def add_depth(take: Path, model: StereoModel, asked: Asked, tell: Callable[[str], None]) -> dict[str, Any]:
    """A run that was stopped carries on."""
    with Episode(take) as episode:
        if asked.other == INFRARED:
            (left, right, own), moments = _infrared_eyes(episode, asked.camera), _of_infrared(episode, asked.camera)
        else:
            left = own = _eye(episode, asked.camera)
            right = _eye(episode, asked.other or neighbour(episode, left))
            moments = _of_two(episode, left, right)
        seer = Seer(model, left, right, min(1, asked.width_px / left.lens.size_px[0]), asked.nearest_m)
        cameras = [asked.camera, *[right.name] * (asked.other != INFRARED)]
        digest, aligner = added_depth.digest_of(episode.calibration, cameras), Aligner(seer.rectifier, own)
        recipe = json.dumps([model.digest, right.name, digest, *asked[2:], episode.times_s[0]])
        (folder := added_depth.folder_of(episode.take.path, asked.camera)).parent.mkdir(exist_ok=True)
        if (lock := files.try_lock(folder.with_name(f".{folder.name}.lock"))) is None:
            raise RefusedError(f"another run is adding depth to {asked.camera} in {take}")
        with lock:
            growing, stamps_s, shares, problem = (
                _growing(folder, recipe),
                list[float](),
                list[float](),
                "it has no frames",
            )
            for number, (stamp_s, frames) in enumerate(moments):
                stamps_s.append(stamp_s)
                if not (path := added_depth.frame_path(growing, number)).exists():
                    try:
                        depth_mm = aligner.depth_mm(seer.see(frames()).depth_m) if frames else None
                    except RefusedError as error:
                        depth_mm, problem = None, str(error)
                        if not number:
                            raise
                    write_image(
                        growing / "next.png",
                        np.zeros(own.lens.size_px[::-1], np.uint16) if depth_mm is None else depth_mm,
                    )
                    (growing / "next.png").replace(path)
                    shares.append(0.0 if depth_mm is None else float(np.mean(depth_mm > 0)))
                if number % 100 == 99:
                    tell(f"{take}: {number + 1} frames")
            if not stamps_s:
                raise RefusedError(f"{take}: {problem}")
            index = added_depth.AddedDepth(cameras=cameras, calibration=digest, stamps_s=stamps_s, recipe=recipe)
            (growing / "index.json").write_text(index.model_dump_json())
            files.sync_file_system(growing)
            if growing != folder:
                shutil.rmtree(folder, ignore_errors=True)
                growing.rename(folder)
    counts = {"frames": len(stamps_s), "made": len(shares), "empty": shares.count(0.0)}
    return {"path": str(folder), "with": right.name, "valid_share": float(np.mean(shares)) if shares else None} | counts


def _growing(folder: Path, recipe: str) -> Path:
    """Depth by another recipe stays until this is whole."""
    for each in folder, files.partial_path(folder):
        if (each / "recipe").exists() and (each / "recipe").read_text() == recipe:
            return each
    shutil.rmtree(each, ignore_errors=True)
    each.mkdir()
    (each / "recipe").write_text(recipe)
    return each
