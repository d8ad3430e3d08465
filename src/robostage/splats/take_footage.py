"""A take as footage."""

import shlex
from pathlib import Path

import numpy as np

from robostage.dataset.exports.options import Tell
from robostage.dataset.exports.scene import Scene
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats, Pixels
from robostage.splats.arm import Arm
from robostage.splats.footage import LEAST_VIEWS, Footage, held_out_count
from robostage.splats.settings import Settings
from robostage.splats.view import NEAR_SIZES, View
from robostage.sync.result import UNMEASURED
from robostage.sync.take import load_alignment
from robostage.takes.take import Take

_DEPTH_POINTS = 8000


class TakeFootage(Footage):
    has_rig = True

    def __init__(self, path: Path, settings: Settings, tell: Tell) -> None:
        if (calibration := Take(path).calibration()).source == "rig":
            raise RefusedError(
                f"{path} is not calibrated. Measure its cameras with `robostage launch calibrate`, and then run "
                f"`robostage calibration apply calibration.json {shlex.quote(str(path))}`"
            )
        self._scene = scene = Scene(str(path), settings.options(), tell, one_lens=False, least=LEAST_VIEWS)
        episode, alignment = scene.episode, load_alignment(scene.episode.take)
        guessed = {each.camera for each in alignment.live_cameras if each.method == UNMEASURED} & set(scene.poses)
        if len(episode) > 1 and len(scene.poses) - len(guessed) < LEAST_VIEWS:
            raise RefusedError(
                f"{path} is not synced: nothing shows when {len(guessed)} of its {len(scene.poses)} cameras exposed "
                f"their frames. `robostage sync {shlex.quote(str(path))}` says why. --to-s 0 fits one still instant"
            )
        self.held_out = scene.hold_out(held_out_count(len(scene.poses), settings.held_out))
        self.trained = [name for name in scene.poses if name not in self.held_out]
        self.times_s, self.centre_m, self.calibration = episode.times_s, scene.centre_m, calibration.id
        self.size_m = float(np.median(list(scene.distances_m.values())))
        self.up = np.eye(3)[2] if calibration.anchored else -np.mean([own[0, :3, 1] for own in scene.poses.values()], 0)
        self._readouts_s = {each.camera: each.readout_s for each in alignment.videos}
        self._readouts_s |= {each.camera: each.readout_s for each in alignment.live_cameras}
        self._reframers = {name: scene.reframer(name) for name in scene.poses}
        self.arm = Arm(episode, episode.robot) if episode.robot and calibration.anchored else None

    def view(self, name: str, row: int) -> View:
        scene, readout_s = self._scene, self._readouts_s.get(name) or 0.0
        offset_s = float(scene.offsets_s[name][row])
        return View(scene.lenses[name], scene.poses[name][row], offset_s, readout_s, NEAR_SIZES * self.size_m)

    def picture(self, name: str, row: int) -> Pixels:
        return self._reframers[name].rgb(self._scene.episode.picture(name, row))

    def points_m(self, row: int) -> Floats:
        return self._scene.points(row, _DEPTH_POINTS, closes=False)[0]

    def close(self) -> None:
        self._scene.episode.__exit__()
