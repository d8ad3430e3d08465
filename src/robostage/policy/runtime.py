"""A policy's ONNX file, ready to run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnxruntime
import xxhash

from robostage.errors import RefusedError
from robostage.files import share_dir
from robostage.geometry.arrays import Floats, Pixels
from robostage.policy.card import METADATA_KEY, Card
from robostage.policy.optics import Optics, optics_of
from robostage.policy.shrinking import shrink
from robostage.policy.warping import random_warp, warped
from robostage.rig.calibration import Calibrated
from robostage.stored import parse_stored

Device = Literal["auto", "cpu", "cuda"]
MOST_AVERAGED = 32
_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def find_policy(name_or_path: str | Path) -> Path:
    shipped = {path.stem: path for path in sorted((share_dir() / "params/policies").glob("*.onnx"))}
    if not (path := shipped.get(str(name_or_path).lower(), Path(name_or_path).expanduser())).is_file():
        raise RefusedError(
            f"there is no policy {str(name_or_path)!r}. Give an ONNX file, or one of: {', '.join(shipped)}"
        )
    return path


def digest_of(model: bytes) -> str:
    """Names a policy in takes and statuses, without giving it away in a blind trial."""
    return xxhash.xxh3_64_hexdigest(model)


def open_model(path: Path, device: Device, threads: int = 1) -> tuple[Any, str, str]:
    """Its session, the device that it runs on, and its digest."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    providers = [_CUDA] * (device != "cpu" and _CUDA in onnxruntime.get_available_providers()) + [_CPU]
    try:
        session = onnxruntime.InferenceSession(model := path.read_bytes(), options, providers)
    except Exception as error:  # its errors share no class
        raise RefusedError(f"{path} is not an ONNX model that can be run: {error}") from error
    used = "cuda" if session.get_providers()[0] == _CUDA else "cpu"
    if device == "cuda" != used:
        raise RefusedError("ONNX Runtime has no GPU here. Put onnxruntime-gpu in the place of onnxruntime")
    return session, used, digest_of(model)


class Policy:
    def __init__(self, name_or_path: str | Path, device: Device = "auto", threads: int = 1, averaged: int = 1) -> None:
        """Each chunk is the mean of `averaged` inferences, of which all but one see warped pictures."""
        self.path = find_policy(name_or_path)
        self._session, self.device, self.digest = open_model(self.path, device, threads)
        if (text := self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)) is None:
            raise RefusedError(
                f"{self.path} was not made by `robostage train`. Another model can publish /command/policy itself"
            )
        self.card = parse_stored(text, Card, self.path)
        self._shapes = {each.name: each.shape for each in self._session.get_inputs()}
        if not 1 <= averaged <= MOST_AVERAGED:
            raise RefusedError(f"a policy averages from 1 to {MOST_AVERAGED} inferences")
        random = np.random.default_rng(0)
        self._warps = [random_warp(self.card.warps or ["crop"], random) for _ in range(averaged - 1)]
        self._own_optics = self.optics([view.calibration for view in self.card.views if view.calibration])
        self.reseed(0)

    def reseed(self, seed: int) -> None:
        """The sampler's noise lasts for a rollout, so that one chunk doesn't choose another way than the last."""
        self.noise = np.random.default_rng(seed).standard_normal(self._shapes.get("noise", 1), np.float32)

    def optics(self, cameras: Sequence[Calibrated]) -> Optics | None:
        """What to tell it of these cameras, if it wants to know."""
        return optics_of(cameras, self.card.size_px, self.card.links) if self.card.is_calibrated else None

    def actions(self, frames: Sequence[Sequence[Pixels]], joints: Floats, optics: Optics | None = None) -> Floats:
        """For each step of a chunk: each joint's change from its newest position, and then the gripper's opening.

        `frames` holds each view's RGB history, and `joints` that of the positions, oldest first. Without `optics` the
        cameras are the card's.
        """
        optics = optics or self._own_optics
        if len(frames) != (count := len(optics.rays if optics else self.card.views)):
            raise RefusedError(f"the policy was given {len(frames)} views, where it expects {count}")
        chunks = [self._run(frames, joints, optics)]
        small = [[shrink(frame, self.card.size_px) for frame in history] for history in frames if self._warps]
        for warp in self._warps:
            moved = optics and optics._replace(rays=np.array([warped(rays, warp) for rays in optics.rays]))
            chunks.append(self._run([[warped(frame, warp) for frame in history] for history in small], joints, moved))
        return np.asarray(sum(chunks) / len(chunks), np.float64)

    def _run(self, frames: Sequence[Sequence[Pixels]], joints: Floats, optics: Optics | None) -> Any:
        views = [np.stack(history) for history in frames]
        inputs: dict[str, Any] = {f"view{number}": view for number, view in enumerate(views)} | {"views": views}
        inputs |= {"joints": np.asarray(joints, np.float32), "noise": self.noise} | (optics._asdict() if optics else {})
        return self._session.run(None, {name: inputs[name] for name in self._shapes})[0]

    def targets(self, frames: Sequence[Sequence[Pixels]], joints: Floats, optics: Optics | None = None) -> Floats:
        """The same as positions to command."""
        return np.asarray(self.actions(frames, joints, optics) + np.append(joints[-1, :-1], 0))
