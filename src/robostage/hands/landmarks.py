"""Finds hands in a stream of pictures, with MediaPipe's palm detector and landmark model on LiteRT."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from robostage import extras
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats, Pixels
from robostage.hands.skeleton import KNUCKLES, WRIST, Seen, spread
from robostage.hands.weights import read_models

_PALM_PX, _HAND_PX = 192, 224
_ANCHORS = np.concatenate(
    [
        np.repeat((np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5) * _PALM_PX / cells, count, axis=0)
        for cells, count in ((24, 2), (12, 6))
    ]
)
_STEADY = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]
"""The landmarks that place the next frame's window. Fingertips move too fast."""
_PRESENT, _MOST_HANDS = 0.5, 2
_SEARCH_EVERY, _REMEMBERED_FRAMES = 8, 12


class _Window(NamedTuple):
    """A square of the picture."""

    centre_px: Floats
    side_px: float
    up: Floats

    def picture_from_crop(self, crop_px: int) -> Floats:
        linear = np.array([[-self.up[1], -self.up[0]], [self.up[0], -self.up[1]]]) * self.side_px / crop_px
        return np.column_stack([linear, self.centre_px - linear @ np.full(2, (crop_px - 1) / 2)])

    def crop(self, rgb: Pixels, crop_px: int) -> Any:
        how = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(rgb, self.picture_from_crop(crop_px), (crop_px, crop_px), flags=how)[None] / np.float32(
            255
        )

    def in_picture(self, points_px: Floats, crop_px: int) -> Floats:
        """The models put the first pixel's centre at one half."""
        matrix = self.picture_from_crop(crop_px)
        return np.asarray((points_px - 0.5) @ matrix[:, :2].T + matrix[:, 2])

    def holds(self, point_px: Floats) -> bool:
        return bool(np.linalg.norm(point_px - self.centre_px) < 0.3 * self.side_px)


def _unit(vector: Floats) -> Floats:
    return vector / max(float(np.linalg.norm(vector)), 1e-9)


def _window_around(pixels: Floats) -> _Window:
    up = _unit(pixels[KNUCKLES[:3]].T @ (0.25, 0.5, 0.25) - pixels[WRIST])
    axes = np.array([[-up[1], up[0]], up])
    low, high = (end(pixels[_STEADY] @ axes.T, axis=0) for end in (np.min, np.max))
    return _Window(((low + high) / 2 + (0, 0.1 * (high - low)[1])) @ axes, max(2 * float((high - low).max()), 8.0), up)


class _Model:
    def __init__(self, weights: bytes, threads: int) -> None:
        from ai_edge_litert.interpreter import Interpreter

        try:
            self._interpreter = Interpreter(model_content=weights, num_threads=threads)
        except ValueError as error:
            raise RefusedError(f"the hand model is damaged: {error}") from error
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._outputs = [each["index"] for each in self._interpreter.get_output_details()]

    def __call__(self, crop: Any) -> list[Any]:
        self._interpreter.set_tensor(self._input, crop)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index)[0].astype(float) for index in self._outputs]


class Landmarker:
    """For one camera. It follows a hand from frame to frame, and looks for another now and then."""

    def __init__(self, task_file: Path | None = None, threads: int = 1) -> None:
        extras.require("hands")
        self._palms, self._landmarks = (_Model(each, threads) for each in read_models(task_file))
        self._followed: list[tuple[_Window, float]] = []
        """Each with the evidence so far that it is a right hand."""
        self._frames = self._lost_frames = 0
        self._parts = itertools.cycle(itertools.product((0.5, 0.3, 0.7), repeat=2))

    def __call__(self, rgb: Pixels, hint_px: Floats | None = None) -> list[Seen]:
        """`hint_px` is where the landmarks are expected, such as from another camera."""
        found: list[tuple[Seen, float]] = []

        def is_new(window: _Window) -> bool:
            return not any(_window_around(seen.pixels).holds(window.centre_px) for seen, _ in found)

        def look(window: _Window, rightness: float = 0.0, passes: int = 1) -> None:
            for _ in range(passes):  # a first window is rough, and a second look weeds out what is no hand
                if len(found) == _MOST_HANDS or not (read := self._read(rgb, window, rightness)):
                    return
                window = _window_around(read[0].pixels)
            if read and is_new(window):
                found.append(read)

        for window, rightness in self._followed:
            look(window, rightness)
        if not found and hint_px is not None:
            look(_window_around(hint_px))
        if not found or (len(found) < _MOST_HANDS and self._frames % _SEARCH_EVERY == 0):
            for part in (None, next(self._parts))[: 1 if found else 2]:
                for window in self._search(rgb, part):
                    if is_new(window):
                        look(window, passes=2)
        self._frames, self._lost_frames = self._frames + 1, 0 if found else self._lost_frames + 1
        if found or self._lost_frames > _REMEMBERED_FRAMES:
            self._followed = [(_window_around(seen.pixels), rightness) for seen, rightness in found]
        return [seen for seen, _ in found]

    def _read(self, rgb: Pixels, window: _Window, rightness: float) -> tuple[Seen, float] | None:
        crop_px, (presence,), (is_right,), shape_m = self._landmarks(window.crop(rgb, _HAND_PX))
        if presence < _PRESENT:
            return None
        pixels, shape_m = window.in_picture(crop_px.reshape(21, 3)[:, :2], _HAND_PX), shape_m.reshape(21, 3)
        rightness = 0.9 * rightness + is_right - 0.5
        return Seen(pixels, shape_m[:, 2], spread(shape_m[:, :2]), bool(rightness > 0)), rightness

    def _search(self, rgb: Pixels, part: tuple[float, ...] | None) -> list[_Window]:
        """In the whole picture, or for a small hand around this share of its width and height."""
        size_px = np.array(rgb.shape[1::-1])
        view = _Window(size_px * (part or 0.5), size_px.max() * (0.5 if part else 1.0), np.array([0.0, -1.0]))
        if (scale := view.side_px / _PALM_PX) >= 2:  # sampling alone would miss a thin finger
            rgb = np.asarray(cv2.blur(rgb, (int(scale), int(scale))), np.uint8)
        boxes, scores = self._palms(view.crop(rgb, _PALM_PX))
        windows: list[_Window] = []
        for index in sorted(np.flatnonzero(scores[:, 0] > 0), key=lambda index: -scores[index, 0]):
            centre_px, _, wrist_px, _, knuckle_px = view.in_picture(
                boxes[index, :10].reshape(5, 2) + _ANCHORS[index], _PALM_PX
            )
            up, side_px = _unit(knuckle_px - wrist_px), boxes[index, 2:4].max() * scale
            window = _Window(centre_px + 0.5 * side_px * up, 2.6 * side_px, up)
            if side_px > 0 and not any(each.holds(window.centre_px) for each in windows):
                windows.append(window)
        return windows[: _MOST_HANDS + 1]
