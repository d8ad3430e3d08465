"""Calibrated takes of the 86-camera twin, made once and kept."""

from pathlib import Path
from typing import Any

import cv2

from robostage.bench.calibration import FINE_PX, calibrated, dome_cameras, lab_with
from robostage.calibration import references
from robostage.files import cache_folder
from robostage.rig.calibration import Calibration, read_calibration
from robostage.takes.store import Store
from robostage.twin.demonstrations import Demonstrations


def _resized(fine: Calibration, sizes_px: dict[str, tuple[int, int]]) -> Calibration:
    cameras = {name: each.moved(each.mount, each.lens.resized(sizes_px[name])) for name, each in fine.cameras.items()}
    views: Any = {name: references.picture(each) for name, each in fine.references.items()}
    views = {name: cv2.resize(view, sizes_px[name], interpolation=cv2.INTER_AREA) for name, view in views.items()}
    kept = {name: references.keep(view, fine.references[name].joints) for name, view in views.items()}
    return fine.model_copy(update={"cameras": cameras, "references": kept})


def _rig(scratch: Path) -> Path:
    """Calibrated as a lab would, from pictures that are finer than its movies. Nothing is the twin's truth."""
    (folder := cache_folder("splats")).mkdir(parents=True, exist_ok=True)
    cameras, path = dome_cameras(None, "dslr"), folder / "calibration.json"
    if not path.exists():
        fine = read_calibration(calibrated(scratch / "dome", dome_cameras(FINE_PX, "dslr"))[2])
        _resized(fine, {camera.name: camera.size_px for camera in cameras}).save(path)
    cameras = [camera.model_copy(update={"rate_hz": 30.0}) if camera.live else camera for camera in cameras]
    return lab_with(folder / "rig.yaml", cameras, calibration=path).path


def take_of(task: str, scratch: Path) -> Path:
    rig = _rig(scratch)
    Demonstrations(task, 1, folder := rig.parent / task, str(rig), dslrs=86).fill()
    return Store(folder).takes()[0].path
