"""Adds depth to a take's camera, from a neighbour or from its own infrared pair."""

import contextlib
import functools
import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from robostage import files
from robostage.dataset.episode import Episode
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import DepthMm, Floats
from robostage.messages import images, motion, topics
from robostage.messages.bag_reader import open_bag
from robostage.rig.cameras import infrared_frames
from robostage.stereo.examples import write_image
from robostage.stereo.model import StereoModel
from robostage.stereo.rectifying import Aligner, Eye, common_from_rectified
from robostage.stereo.seeing import Frames, Seer, check_skew
from robostage.takes import added_depth
from robostage.takes.timed import read_timed

INFRARED = "infrared"
_HOPELESS = 30  # frames from the start that all fail
type _Moments = Iterator[tuple[float, Callable[[], Frames]]]
"""Each frame's stamp, and how to decode its pair."""


class Asked(NamedTuple):
    camera: str
    other: str | None
    width_px: int
    nearest_m: float


def _declared(episode: Episode, camera: str, key: str) -> Any:
    return next(
        (each.get(key) for each in episode.take.record().rig.get("cameras", []) if each["name"] == camera), None
    )


def _eye(episode: Episode, camera: str) -> Eye:
    lens, known = episode.lens(camera), episode.calibration.cameras.get(camera)
    episode.size_px(camera)  # which refuses one that the take lacks, or could not sync
    if not (lens and known and known.mount is not None and known.is_placed(_declared(episode, camera, "driver"))):
        raise RefusedError(f"{episode.take.path}: {camera} is not calibrated. `robostage calibrate` measures it")
    return Eye(camera, lens, known.mount)


def neighbour(episode: Episode, left: Eye) -> str:
    """The nearest camera that makes a pair with it. One that is level is preferred, as its pictures stay small."""
    fitting, link = [], episode.calibration.cameras[left.name].link
    for name in episode.cameras:
        with contextlib.suppress(RefusedError):
            level = common_from_rectified(left, right := _eye(episode, name))[:3, 0] @ left.common_from_eye[:3, 0]
            if episode.calibration.cameras[name].link == link and right.lens.size_px == left.lens.size_px:
                fitting.append(
                    (np.linalg.norm((right.common_from_eye - left.common_from_eye)[:3, 3]) * (2 - level), name)
                )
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
    live = [name for name in names if name in episode.take.record().live_cameras]
    is_timed = all(episode.latency_s(name) or _declared(episode, name, "latency_s") is not None for name in live)

    @functools.lru_cache(maxsize=4)
    def picture(camera: str, number: int) -> Any:
        return episode.numbered_picture(camera, number).to_ndarray(format="rgb24")

    def frames(number: int) -> Frames:
        check_skew(*names, skews_s[number], rate_hz)
        before, skew_frames = picture(left.name, abs(number - 1)), skews_s[number] * rate_hz + (not is_timed)
        return Frames(picture(left.name, number), picture(right.name, nearest[number]), skew_frames, before)

    for number in wanted.tolist():
        yield times_s[number] + episode.latency_s(left.name), functools.partial(frames, number)


def _infrared_eyes(episode: Episode, camera: str) -> list[Eye]:
    """The pair, and then the colour camera, in whose frame they are."""
    names, frames = topics.CameraTopics(camera), infrared_frames(camera)
    infos = [info.name for _, info in names.infrared] + [names.colour_info.name]
    lenses = {}
    mounts = dict[str, Floats]()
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

        def depth_of(frames: Frames) -> DepthMm:
            return aligner.depth_mm(seer.see(frames).depth_m)

        with lock:
            growing = _growing(folder, recipe)
            stamps_s, shares, problems = _fill(growing, moments, depth_of, own.lens.size_px, tell)
            index = added_depth.AddedDepth(cameras=cameras, calibration=digest, stamps_s=stamps_s, recipe=recipe)
            files.sync_file_system(growing)
            files.write_whole(growing / "index.json", index.model_dump_json())
            if growing != folder:
                shutil.rmtree(folder, ignore_errors=True)
                growing.rename(folder)
    counts = {"frames": len(stamps_s), "empty": len(problems), "problem": "".join(problems[:1])}
    return {"path": str(folder), "with": right.name, "valid_share": float(np.mean(shares))} | counts


def _fill(
    folder: Path,
    moments: _Moments,
    depth_of: Callable[[Frames], DepthMm],
    size_px: tuple[int, int],
    tell: Callable[[str], None],
) -> tuple[list[float], list[float], list[str]]:
    """Each frame's stamp and valid share, and why any are empty. Those that are whole and not empty are kept."""
    stamps_s, shares, problems = list[float](), list[float](), list[str]()
    for number, (stamp_s, frames) in enumerate(moments):
        path = added_depth.frame_path(folder, number)
        depth_mm: Any = cv2.imread(path, cv2.IMREAD_UNCHANGED) if path.exists() and path.stat().st_size else None
        if depth_mm is None or not depth_mm.any():
            try:
                depth_mm = depth_of(frames())
            except RefusedError as error:
                depth_mm = np.zeros(size_px[::-1], np.uint16)
                problems.append(str(error))
            write_image(folder / "next.png", depth_mm)
            (folder / "next.png").replace(path)
        stamps_s.append(stamp_s)
        shares.append(float(np.mean(depth_mm > 0)))
        if len(problems) == len(shares) == _HOPELESS:
            break
        if len(shares) % 100 == 0:
            tell(f"{len(shares)} frames")
    if 2 * len(problems) >= len(shares):
        raise RefusedError(
            f"{len(problems)} of {len(shares)} frames can't be matched, so none is added. {''.join(problems[:1])}"
        )
    return stamps_s, shares, problems


def _growing(folder: Path, recipe: str) -> Path:
    """Depth by another recipe stays until this is whole."""
    for each in folder, files.partial_path(folder):
        if (each / "recipe").exists() and (each / "recipe").read_text() == recipe:
            return each
    shutil.rmtree(each, ignore_errors=True)
    each.mkdir()
    (each / "recipe").write_text(recipe)
    return each
