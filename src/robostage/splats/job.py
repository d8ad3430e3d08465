"""From a take or a COLMAP model to a folder of splats. A run that stops carries on."""

import contextlib
import dataclasses
import json
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from robostage import extras, files
from robostage.errors import RefusedError
from robostage.splats import pairing, scoring
from robostage.splats.cloud import Cloud
from robostage.splats.colmap_footage import ColmapFootage, model_in
from robostage.splats.flight import write_flight
from robostage.splats.footage import Footage
from robostage.splats.picture_files import write_picture
from robostage.splats.ply import write_ply
from robostage.splats.raster import picture_of
from robostage.splats.sequence import ABOUT, About, Pointer, Sequence, pointer_path
from robostage.splats.settings import Settings
from robostage.splats.take_footage import TakeFootage

_FOLDERS, _FILES = ("frames", "renders", "truth"), ("first.ply", "flight.mp4", "score.json")
_TELLS_S = 5.0


class Job(NamedTuple):
    source: Path
    out: Path
    settings: Settings = Settings()
    images: Path | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    restart: bool = False


def _tell(text: str) -> None:
    print("".join(filter(str.isprintable, text)), file=sys.stderr)


def footage_of(job: Job) -> Footage:
    if model := model_in(job.source):
        return ColmapFootage(model, job.images, job.settings)
    return TakeFootage(job.source, job.settings, _tell)


def _about(job: Job, footage: Footage) -> About:
    views = [footage.view(name, 0) for name in footage.trained]
    lens = sorted((view.lens for view in views), key=lambda each: each.focal_px)[len(views) // 2]
    return About(
        source=job.source.name,
        settings={name: str(value) for name, value in dataclasses.asdict(job.settings).items()},
        times_s=footage.times_s.round(6).tolist(),
        rate_hz=job.settings.fps,
        cameras_m=[view.world_from_camera[:3, 3].round(6).tolist() for view in views],
        **{name: np.round(getattr(footage, name), 6).tolist() for name in ("centre_m", "up", "size_m")},
        **{name: getattr(footage, name) for name in ("trained", "held_out", "calibration")},
        size_px=lens.size_px,
        focal_px=round(lens.focal_px, 3),
    )


def _begin(job: Job, about: About) -> Sequence:
    old = Sequence(job.out).about if (job.out / ABOUT).exists() else None  # which refuses a file that is not ours
    if old and not job.restart:
        then, now = ((each := one.model_dump()).pop("settings") | each for one in (old, about))
        if changed := [name for name, value in now.items() if then.get(name) != value]:
            raise RefusedError(
                f"{job.out} holds a reconstruction with another {changed[0]}. Name another folder, or give --restart"
            )
    else:
        for name in _FOLDERS:
            shutil.rmtree(job.out / name, ignore_errors=True)
        for name in _FILES:
            (job.out / name).unlink(missing_ok=True)
        files.write_whole(job.out / ABOUT, about.model_dump_json(indent=1))
    return Sequence(job.out)


def _frames(job: Job, footage: Footage, sequence: Sequence, device: str) -> Iterator[tuple[int, Cloud, Any]]:
    """Each goes on from the last as it was stored, so that a run which was stopped ends as one that wasn't."""
    from robostage.splats.afresh import Afresh
    from robostage.splats.streaming import Stream

    stream = None
    for row in range(sequence.done, len(footage.times_s)):
        if row and job.settings.streams:
            stream = stream or Stream(footage, device, job.settings.frame_iterations, row - 1, sequence.cloud(0).size)
            before, origins = sequence.traced(row - 1)
            cloud, old_rows = stream.advance(before, row)
            yield row, cloud, np.where(old_rows < 0, -1, origins[old_rows])
            continue
        fit, told_s = Afresh(footage, row, job.settings, device), time.monotonic()
        for done in fit.run():
            if time.monotonic() - told_s > _TELLS_S:
                told_s = time.monotonic()
                _tell(f"{job.source.name}: frame {row}, iteration {done} of {fit.iterations}")
        cloud = fit.result()
        yield row, cloud, np.full(cloud.size, -1)


def _render(footage: Footage, sequence: Sequence, row: int) -> None:
    """Only this reads the held-out pictures."""
    cloud = sequence.cloud(row)
    for name, true in zip(footage.held_out, footage.pictures(footage.held_out, row), strict=True):
        own = Path(name, f"{row:06}.png")
        write_picture(sequence.folder / "renders" / own, picture_of(cloud, footage.view(name, row)))
        write_picture(sequence.folder / "truth" / own, true)


def _work(job: Job, footage: Footage, device: str) -> Sequence:
    sequence, count = _begin(job, _about(job, footage)), len(footage.times_s)
    if footage.has_rig:
        with contextlib.suppress(OSError):  # a take that is read-only only won't show it in the console
            files.write_whole(pointer_path(job.source), Pointer(folder=str(job.out)).model_dump_json())
    if sequence.done:  # it may have stopped between the frame and its renders
        _render(footage, sequence, sequence.done - 1)
    started_s = told_s = time.monotonic()
    for row, cloud, origins in _frames(job, footage, sequence, device):
        sequence.write(row, cloud, origins, spent_s := time.monotonic() - started_s)
        _render(footage, sequence, row)
        if (started_s := time.monotonic()) - told_s > _TELLS_S:
            told_s = started_s
            _tell(f"{job.source.name}: {row + 1} of {count} frames, the last in {spent_s:.2f} s")
    return sequence


def reconstruct(job: Job) -> dict[str, Any]:
    extras.require("splats")
    if job.out.exists() and not (job.out / ABOUT).exists() and any(e.name[0] != "." for e in job.out.iterdir()):
        raise RefusedError(f"{job.out} holds other files. Name a folder that is new or empty")
    with contextlib.closing(footage_of(job)) as footage:
        from robostage.splats.fitting import device_for

        device = device_for(job.device, _tell)
        job.out.mkdir(parents=True, exist_ok=True)
        if (lock := files.try_lock(job.out / ".lock")) is None:
            raise RefusedError(f"another run is using {job.out}")
        with lock:
            sequence = _work(job, footage, device)
            write_ply(job.out / "first.ply", sequence.cloud(0))
            write_flight(sequence, job.out / "flight.mp4")
            rows = range(len(footage.times_s))
            made: dict[str, Any] = {"path": str(job.out), "frames": len(rows), "device": device}
            made |= {"fit_s": round(sum(map(sequence.spent_s, rows)), 1), "psnr": None, "ssim": None}
            made |= {"bytes": sum(sequence.path_of(row).stat().st_size for row in rows)}
            if footage.held_out:
                made |= scoring.score(job.out / "renders", job.out / "truth", job.settings.fps, pairing.by_folder)
            files.write_whole(job.out / "score.json", json.dumps(made, indent=1))
    return made
