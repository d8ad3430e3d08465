"""What is printed on a board, in the board's frame."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from robostage.geometry.arrays import Floats, Pixels
from robostage.rig.board import Board

_MARKER_CORNERS = np.array([(-0.5, 0.5), (0.5, 0.5), (0.5, -0.5), (-0.5, -0.5)])  # in OpenCV's order


def dictionary_of(name: str) -> cv2.aruco.Dictionary:
    return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, name))


@dataclass(frozen=True)
class Pattern:
    board: Board
    marker_first: bool = False
    """Whether the top left square holds a marker, as OpenCV before 4.6 drew boards with an even number of rows."""

    @functools.cached_property
    def _cells(self) -> tuple[Floats, np.typing.NDArray[np.bool_]]:
        """Each square's centre, row by row from the top, and whether it holds a marker."""
        board = self.board
        rows, columns = np.indices((board.rows, board.columns)).reshape(2, -1)
        centres = np.column_stack([columns - (board.columns - 1) / 2, (board.rows - 1) / 2 - rows])
        return centres * board.square_m, (board.type == "aruco") | ((rows + columns + self.marker_first) % 2 == 1)

    @functools.cached_property
    def markers_m(self) -> Floats:
        """Each marker's four corners."""
        centres_m, has_marker = self._cells
        return np.asarray(centres_m[has_marker][:, None] + _MARKER_CORNERS * self.board.marker_m)

    @functools.cached_property
    def corners_m(self) -> Floats:
        """The points that are measured: where four squares meet, or an ArUco board's markers' corners."""
        board, flat = self.board, self.markers_m.reshape(-1, 2)
        if board.type == "charuco":
            centres_m = self._cells[0].reshape(board.rows, board.columns, 2)
            flat = ((centres_m[:-1, :-1] + centres_m[1:, 1:]) / 2).reshape(-1, 2)
        return np.column_stack([flat, np.zeros(len(flat))])

    @functools.cached_property
    def black_m(self) -> Floats:
        """Rectangles, each as its least x and y and its greatest."""
        board, (centres_m, has_marker) = self.board, self._cells
        parts = [np.hstack([centres_m[~has_marker] + side * board.square_m / 2 for side in (-1, 1)])]
        dictionary = dictionary_of(board.dictionary)
        bits = dictionary.markerSize + 2
        for number, (top_left_m, *_) in enumerate(self.markers_m):
            rows, columns = np.nonzero(dictionary.generateImageMarker(board.first_id + number, bits) == 0)
            steps = np.column_stack([columns, -rows - 1, columns + 1, -rows])
            parts.append(np.tile(top_left_m, 2) + steps * board.marker_m / bits)
        return np.concatenate(parts)

    def picture(self, size_px: tuple[int, int], size_m: tuple[float, float]) -> Pixels:
        """Centred, on white. A pixel on an edge has its exact share of each side."""
        black = np.zeros(size_px[::-1], np.float32)
        edges_px = self.black_m * np.tile(np.divide(size_px, size_m) * (1, -1), 2) + np.tile(size_px, 2) / 2
        for left, bottom, right, top in edges_px:
            (columns, across), (rows, down) = _shares(left, right, size_px[0]), _shares(top, bottom, size_px[1])
            black[rows, columns] += np.outer(down, across)
        return np.asarray(255.5 - 255 * black.clip(0, 1), np.uint8)


def _shares(start: float, end: float, size: int) -> tuple[slice, Floats]:
    first, last = max(int(start), 0), min(int(end) + 1, size)
    return slice(first, last), np.diff(np.arange(first, last + 1).clip(start, end))
