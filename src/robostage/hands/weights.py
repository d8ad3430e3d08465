"""MediaPipe's two hand models (Apache-2.0, Google), from a file that the user names or from its own package."""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from robostage import files
from robostage.errors import RefusedError

_RELEASE = "mediapipe==0.10.21"  # the last that carries them
_WHEEL = "--python-version", "3.12", "--platform", "manylinux_2_28_x86_64", "--only-binary", ":all:", "--no-deps"
_SHA256 = "956eb1ebc275c629e61b085b2cab89c3a5b9e93bad1bb107348d98dafb5a4bb5"
_IN_WHEEL = "palm_detection/palm_detection_full.tflite", "hand_landmark/hand_landmark_full.tflite"
_IN_TASK = "hand_detector.tflite", "hand_landmarks_detector.tflite"


def read_models(task_file: Path | None = None) -> tuple[bytes, bytes]:
    """The palm detector and the landmark model, from a hand_landmarker.task."""
    if task_file is None:
        task_file = files.cache_folder("hands") / "hand_landmarker.task"
        if not task_file.exists():
            _fetch(task_file)
    try:
        with zipfile.ZipFile(task_file) as bundle:
            return bundle.read(_IN_TASK[0]), bundle.read(_IN_TASK[1])
    except (zipfile.BadZipFile, KeyError) as error:
        raise RefusedError(f"{task_file} is not MediaPipe's hand_landmarker.task: {error}") from error


def _fetch(path: Path) -> None:
    """The package is only unpacked: installed, it would hold NumPy at version 1."""
    print(f"Fetching the hand models from {_RELEASE}, once (35 MB)", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        command = [sys.executable, "-m", "pip", "download", "--quiet", *_WHEEL, "--dest", folder, _RELEASE]
        said = subprocess.run(command, capture_output=True, text=True, check=False).stderr.strip().rpartition("\n")[2]
        wheel = next(Path(folder).glob("*.whl"), None)
        if wheel is None or hashlib.sha256(wheel.read_bytes()).hexdigest() != _SHA256:
            why = "it is not the published file" if wheel else said
            raise RefusedError(f"can't fetch {_RELEASE}: {why}. Give MediaPipe's hand_landmarker.task as the model")
        with zipfile.ZipFile(wheel) as package, zipfile.ZipFile(made := Path(folder) / path.name, "w") as bundle:
            for old, new in zip(_IN_WHEEL, _IN_TASK, strict=True):
                bundle.writestr(new, package.read(f"mediapipe/modules/{old}"))
        made.replace(path)
