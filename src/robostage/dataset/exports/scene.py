"""One take as the 3D formats want it: posed pinhole views, some of them held out, and points to start from."""

import contextlib
import json
import shlex
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from robostage.dataset.exports.options import Options, Tell
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.jobs import threads
from robostage.media.reframing import Reframer, centred, widest_pinhole
from robostage.takes import calibrations
from robostage.takes.ledger import by_reason

_DEPTH_POINTS, _LEAST_POINTS = 3000, 2000
_FORMATS = {".jpg": [cv2.IMWRITE_JPEG_QUALITY, 95], ".png": []}


class Scene:
    def __init__(
        self,
        path: str,
        options: Options,
        tell: Tell,
        one_lens: bool,
        one_pose: bool = False,
        square: bool = False,
        least: int = 2,
    ) -> None:
        """With `one_lens`, all views get one size and focal length. With `one_pose`, none may ride on the arm."""
        self.episode = episode = options.episode(path, nearest=True)
        self._drift = calibrations.read_drift(episode.take.path)
        asked = options.cameras_among([*episode.cameras, *episode.dropped_cameras])
        self.dropped = {
            name: why for name in asked if (why := self._objection(name, bool(options.camera) and not one_pose))
        }
        names = [name for name in asked if name not in self.dropped]
        sizes_px = {name: options.size_for(episode.size_px(name)) for name in names}
        usual_px = Counter(episode.size_px(name) for name in names).most_common(1)[0][0] if names else (0, 0)
        alike = [name for name in names if episode.size_px(name) == usual_px]
        if one_lens and not options.camera:
            self.dropped |= {
                name: "this format has one size, and most have another" for name in names if name not in alike
            }
            names = alike
        if self.dropped:
            tell(f"{episode.take.path.name}: dropped {by_reason(self.dropped)}")
        if len(names) < least:
            raise RefusedError(f"{path} has {len(names)} usable view(s) with a pose, and needs {least}. {self._cure()}")
        if episode.calibration.source == "rig":
            tell(
                f"{episode.take.path.name}: its poses are only as its rig declared them. `robostage "
                "calibration apply` gives it measured ones"
            )
        self.sources: dict[str, Lens] = {name: episode.calibration.cameras[name].lens for name in names}
        common_px = (
            (min(options.size_for(usual_px)),) * 2 if square and not options.size else options.size_for(usual_px)
        )
        self.lenses = {n: widest_pinhole(self.sources[n], common_px if one_lens else sizes_px[n]) for n in names}
        if one_lens:
            self.lenses = dict.fromkeys(names, centred(common_px, max(each.focal_px for each in self.lenses.values())))
        self.poses = {name: np.asarray(episode.world_from_camera(name)) for name in names}
        self.offsets_s = {name: episode.offsets_s(name) for name in names}
        self.centre_m = poses.looked_at(np.array([each[0] for each in self.poses.values()]))
        self._alike = [name for name in alike if not episode.rides(name)]
        self.hold_out(min(options.held_out, len(names) // 2))

    def hold_out(self, count: int) -> list[str]:
        self.held_out = self._spread(self._alike, count)
        return self.held_out

    def _cure(self) -> str:
        episode, quoted = self.episode, shlex.quote(str(self.episode.take.path))
        lost = [name for name in self.dropped if name in episode.dropped_cameras]
        unplaced = [name for name in episode.cameras if name in self.dropped and not episode.rides(name)]
        cures = [
            "`robostage fetch` gets movies that have not arrived" * any(not episode.take.movies(name) for name in lost),
            f"`robostage sync {quoted}` says why movies are not synced" * any(map(episode.take.movies, lost)),
            f"`robostage calibrate` measures poses, and `robostage calibration apply FILE {quoted}` gives it them"
            * bool(unplaced),
        ]
        return (
            "; ".join(filter(None, cures))
            or "Film with more cameras, or add other cameras' cards with `robostage import`"
        )

    def _objection(self, name: str, may_ride: bool) -> str:
        episode, drift = self.episode, self._drift
        if name in episode.dropped_cameras:
            return episode.dropped_cameras[name]
        if episode.world_from_camera(name) is None:
            return "it has no pose"
        if episode.calibration.source != "rig" and not episode.calibration.cameras[name].measured:
            return "it is not in the calibration"
        if (change := drift and drift.changed.get(name)) and change.has_no_pose:
            return f"it {change.message}"
        if episode.rides(name) and not may_ride:
            return "it rides on the arm"
        for each in episode.findings:
            if (
                each.camera == name
                and (each.at_s or 0) <= episode.times_s[-1]
                and (each.until_s or -1) >= episode.times_s[0]
            ):
                return each.message.replace(name, "it", 1)
        return ""

    def _spread(self, names: list[str], count: int) -> list[str]:
        """The middle view of each of `count` equal slices of the circle, so that each has trained views around it."""
        places_m = np.reshape([self.poses[name][0, :3, 3] - self.centre_m for name in names], (-1, 3))
        flat = places_m @ np.linalg.svd(places_m - places_m.mean(axis=0))[2][:2].T if len(names) > 2 else places_m
        slices = np.array_split(
            np.argsort(np.arctan2(flat[:, 1], flat[:, 0]).round(2), kind="stable"), max(min(count, len(names)), 1)
        )
        middles = [
            own[np.linalg.norm(places_m[own] - places_m[own].mean(axis=0), axis=1).argmin()]
            for own in slices
            if count and len(own)
        ]
        return sorted(names[index] for index in middles)

    @property
    def distances_m(self) -> dict[str, float]:
        return {name: float(np.linalg.norm(own[0, :3, 3] - self.centre_m)) for name, own in self.poses.items()}

    def reframer(self, name: str) -> Reframer:
        return Reframer(self.sources[name], pinhole=self.lenses[name])

    def write_images(self, path_of: Callable[[str, int], Path], alpha: bool = False) -> None:
        def write(name: str) -> None:
            reframer = self.reframer(name)
            for row, picture in enumerate(self.episode.pictures(name)):
                (path := path_of(name, row)).parent.mkdir(parents=True, exist_ok=True)
                bgr = cv2.cvtColor(reframer.rgb(picture), cv2.COLOR_RGB2BGRA if alpha else cv2.COLOR_RGB2BGR)
                path.write_bytes(cv2.imencode(path.suffix, bgr, _FORMATS[path.suffix])[1].tobytes())

        threads.each(write, self.poses)

    def points(self, row: int = 0, most_each: int = _DEPTH_POINTS, closes: bool = True) -> tuple[Floats, Pixels]:
        """The calibration's, and the depth cameras' at a row. If those are few, a cloud around the centre."""
        episode, random = self.episode, np.random.default_rng(0)
        points_m = [np.reshape(episode.calibration.points_m, (-1, 3))]
        colours = [np.full(points_m[0].shape, 128, np.uint8)]
        with episode if closes else contextlib.nullcontext():
            for name in (
                n
                for n in episode.cameras
                if episode.has_depth(n) and n not in self.held_out and not self._objection(n, True)
            ):
                depth_mm, lens = episode.depth(name, row).pixels, episode.calibration.cameras[name].lens
                pixels = random.permutation(np.argwhere(depth_mm > 0))[:most_each]
                if depth_mm.shape[::-1] == lens.size_px and len(pixels):
                    rays = lens.rays(pixels[:, ::-1])
                    own_m = rays / rays[:, 2:] * depth_mm[*pixels.T][:, None] / 1000
                    points_m.append(poses.apply(np.asarray(episode.world_from_camera(name))[row], own_m))
                    colours.append(episode.frame(name, row).pixels[*pixels.T].astype(np.uint8))
        lacking, reach_m = (
            max(_LEAST_POINTS - sum(map(len, points_m)), 0),
            np.median(list(self.distances_m.values())) / 2,
        )
        points_m.append(self.centre_m + random.uniform(-reach_m, reach_m, (lacking, 3)))
        return np.concatenate(points_m), np.concatenate([*colours, np.full((lacking, 3), 128, np.uint8)])

    def write_about(self, folder: Path, **more: object) -> None:
        """What no format has a place for."""
        calibration, times_s = self.episode.calibration, self.episode.times_s
        about = {
            "take": self.episode.summary["id"],
            "fps": self.episode.rate_hz,
            "start_s": times_s[0],
            "rows": len(times_s),
        }
        about |= {"calibration": calibration.source, "anchored": calibration.anchored, "held_out": self.held_out}
        offsets_s = {name: own.round(5).tolist() for name, own in self.offsets_s.items()}
        with (folder / "scene.json").open("w") as file:
            json.dump(about | {"dropped": list(self.dropped), **more, "offsets_s": offsets_s}, file)
