"""Says why a board was not found, by trying what else its markers could be."""

import itertools
from collections.abc import Sequence

import numpy as np

from robostage.calibration.finder import Markers, on_layout, read_markers
from robostage.calibration.pattern import Pattern, dictionary_of
from robostage.geometry.arrays import Pixels
from robostage.rig.board import DICTIONARIES, Board

_FAMILIES = [name for name in DICTIONARIES if name[6] != "X" or name.endswith("_1000")]
_LEAST_MARKERS = 4
_MARKER_TOLERANCE = 0.16  # blur and bloom shrink a marker's outline


def best_markers(board: Board, greys: Sequence[Pixels]) -> Markers:
    found = (read_markers(shown, board.dictionary) for grey in greys for shown in (grey, ~grey))
    return max(found, key=lambda markers: len(markers.ids))


def explain(board: Board, greys: Sequence[Pixels]) -> str:
    """For images in which it was not found."""
    markers = best_markers(board, greys)
    others = {name: best_markers(board.model_copy(update={"dictionary": name}), greys) for name in _FAMILIES}
    name = max(others, key=lambda name: len(others[name].ids))
    if len(others[name].ids) >= max(_LEAST_MARKERS, 2 * len(markers.ids)):
        fits = (
            other for other, count in DICTIONARIES.items() if other[:8] == name[:8] and count > others[name].ids.max()
        )
        name = next(fits) if name[6] == "X" else name
        return f"the board's markers are of the dictionary {name}, and its file says {board.dictionary}"
    if len(best_markers(board, [grey[:, ::-1].copy() for grey in greys]).ids) >= max(
        _LEAST_MARKERS, 2 * len(markers.ids)
    ):
        return "the images are mirrored. Turn that off in the camera or its recorder"
    if len(markers.ids) < _LEAST_MARKERS:
        least_px = 2 * (dictionary_of(board.dictionary).markerSize + 2)
        return f"no board is in view. Its markers must be sharp, and at least {least_px} pixels wide"
    return misfit(board, markers) or "the board's markers are read, but its corners are too blurred or too few"


def misfit(board: Board, markers: Markers) -> str:
    """How the file differs from the board that these markers are on, if it does."""
    if len(markers.ids) < _LEAST_MARKERS:
        return ""
    own = _fitting(board, markers)
    if own <= len(markers.ids) - 2:
        first_ids = {board.first_id, 0, int(markers.ids.min())}
        ratios = {board.marker_m / board.square_m, 0.5, 0.65, 0.8}
        guesses = [
            board.model_copy(
                update={
                    "type": kind,
                    "columns": columns,
                    "rows": rows,
                    "first_id": first,
                    "marker_m": ratio * board.square_m,
                }
            )
            for kind, columns, first, ratio in itertools.product(("charuco", "aruco"), range(2, 25), first_ids, ratios)
            for rows in [-(-((2 if kind == "charuco" else 1) * (int(markers.ids.max()) - first + 1)) // columns)]
            if 0 < rows <= 40
        ]
        other = max(guesses, key=lambda guess: (_fitting(guess, markers), guess.type == board.type), default=board)
        if _fitting(other, markers) >= max(own + 2, 0.8 * len(markers.ids), _LEAST_MARKERS):
            if (other.type, other.columns, other.first_id) != (
                board.type,
                board.columns,
                board.first_id,
            ) or other.rows > board.rows:
                ids = f", with first_id {other.first_id}" * (other.first_id != board.first_id)
                return (
                    f"the board's size is not as its file says ({board.type}, {board.columns} columns and {board.rows} "
                    f"rows). Its markers lie as on {other.type} with {other.columns} columns and {other.rows} "
                    f"rows or more{ids}"
                )
            board = other.model_copy(update={"marker_m": board.marker_m})
            return _marker_misfit(board, other, markers)
    return _marker_misfit(board, board, markers)


def _layouts(board: Board, markers: Markers) -> list[tuple[Pattern, Markers]]:
    patterns = [Pattern(board, first) for first in ([False, True] if board.type == "charuco" else [False])]
    return sorted(((pattern, on_layout(pattern, markers)) for pattern in patterns), key=lambda each: -len(each[1].ids))


def _fitting(board: Board, markers: Markers) -> int:
    return len(_layouts(board, markers)[0][1].ids)


def _marker_misfit(board: Board, fitting: Board, markers: Markers) -> str:
    pattern, placed = _layouts(fitting, markers)[0]
    if len(placed.ids) < _LEAST_MARKERS:
        return ""
    centres_m = np.column_stack([pattern.markers_m[placed.ids].mean(axis=1), np.ones(len(placed.ids))])
    axes = np.linalg.lstsq(centres_m, placed.corners_px.mean(axis=1), rcond=None)[0][:2]
    diagonals = placed.corners_px[:, :2] - placed.corners_px[:, 2:]
    if np.linalg.matrix_rank(centres_m) < 3:
        return ""
    marker_m = float(np.sqrt(np.median(abs(np.linalg.det(diagonals))) / 2 / abs(np.linalg.det(axes))))
    if abs(marker_m / board.marker_m - 1) < _MARKER_TOLERANCE:
        return ""
    seen, given = marker_m / board.square_m, board.marker_m / board.square_m
    return (
        f"the board's size is not as its file says: a marker is about {seen:.0%} of a square, "
        f"and marker_m is {given:.0%} of square_m. Measure both"
    )
