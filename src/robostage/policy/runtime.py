"""A policy's ONNX file, ready to run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnxruntime

from robostage.errors import RefusedError
from robostage.files import share_dir
from robostage.geometry.arrays import Floats, Pixels
from robostage.policy.card import METADATA_KEY, Card
from robostage.stored import parse_stored

Device = Literal["auto", "cpu", "cuda"]
_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def find_policy(name_or_path: str | Path) -> Path:
    shipped = {path.stem: path for path in sorted((share_dir() / "params/policies").glob("*.onnx"))}
    if not (path := shipped.get(str(name_or_path).lower(), Path(name_or_path).expanduser())).is_file():
        raise RefusedError(
            f"there is no policy {str(name_or_path)!r}. Give an ONNX file, or one of: {', '.join(shipped)}"
        )
    return path


class Policy:
    def __init__(self, name_or_path: str | Path, device: Device = "auto", threads: int = 1) -> None:
        self.path, options = find_policy(name_or_path), onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        providers = [_CUDA] * (device != "cpu" and _CUDA in onnxruntime.get_available_providers()) + [_CPU]
        try:
            self._session = onnxruntime.InferenceSession(self.path.read_bytes(), options, providers)
        except Exception as error:  # its errors share no class
            raise RefusedError(f"{self.path} is not an ONNX model that can be run: {error}") from error
        self.device = "cuda" if self._session.get_providers()[0] == _CUDA else "cpu"
        if device == "cuda" != self.device:
            raise RefusedError("ONNX Runtime has no GPU here. Put onnxruntime-gpu in the place of onnxruntime")
        if (text := self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)) is None:
            raise RefusedError(
                f"{self.path} was not made by `robostage train`. Another model can publish /command/policy itself"
            )
        self.card = parse_stored(text, Card, self.path)
        self._inputs = {each.name for each in self._session.get_inputs()}
        self.reseed(0)

    def reseed(self, seed: int) -> None:
        """The sampler's noise lasts for a rollout, so that one chunk doesn't choose another way than the last."""
        self.noise = np.random.default_rng(seed).standard_normal(
            (self.card.chunk, len(self.card.joint_names)), np.float32
        )

    def actions(self, frames: Sequence[Sequence[Pixels]], joints: Floats) -> Floats:
        """For each step of a chunk: each joint's change from its newest position, and then the gripper's opening.

        `frames` holds each view's RGB history, and `joints` that of the positions, oldest first.
        """
        inputs: dict[str, Any] = {f"view{number}": np.stack(history) for number, history in enumerate(frames)}
        inputs |= {"joints": np.asarray(joints, np.float32), "noise": self.noise}
        return np.asarray(self._session.run(None, {name: inputs[name] for name in self._inputs})[0], np.float64)

    def targets(self, frames: Sequence[Sequence[Pixels]], joints: Floats) -> Floats:
        """The same as positions to command."""
        return np.asarray(self.actions(frames, joints) + np.append(joints[-1, :-1], 0))
