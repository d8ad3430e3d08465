"""A board as a PDF at its true size."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline

from robostage.calibration.pattern import Pattern
from robostage.errors import RefusedError
from robostage.rig.board import Board

PAPERS_MM = {
    "a4": (297, 210), "a3": (420, 297), "a2": (594, 420), "a1": (841, 594), "a0": (1189, 841),
    "letter": (279.4, 215.9), "tabloid": (431.8, 279.4),
}  # fmt: skip
_SPARE_MM = np.array([12, 22])  # what a printer can't reach, and the caption
_MM_PER_INCH = 25.4


def write_pdf(board: Board, path: Path, paper: str | None = None) -> str:
    """On the smallest A sheet that holds it, unless `paper` is given. Returns the sheet's name."""
    pattern_mm = 1000 * board.square_m * np.array([board.columns, board.rows])
    way = 1 if board.columns >= board.rows else -1
    names = [paper] if paper else [name for name in PAPERS_MM if name[0] == "a"]
    name = next((name for name in names if (pattern_mm + _SPARE_MM <= PAPERS_MM[name][::way]).all()), None)
    if name is None and paper:
        raise RefusedError(
            f"the pattern is {pattern_mm[0]:.0f} by {pattern_mm[1]:.0f} mm, which doesn't fit on {paper}"
        )
    page_mm = np.array(PAPERS_MM[name][::way]) if name else pattern_mm + 2 * _SPARE_MM
    figure = Figure(figsize=tuple(page_mm / _MM_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-page_mm[0] / 2, page_mm[0] / 2), ylim=(-page_mm[1] / 2, page_mm[1] / 2))
    axes.set_axis_off()
    # One outline, so that no seam shows between two cells.
    corners_mm = 1000 * Pattern(board).black_m[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    axes.add_patch(
        PathPatch(Outline.make_compound_path_from_polys(corners_mm), facecolor="black", linewidth=0, snap=False)
    )
    caption = (
        f"{board.type} {board.columns}x{board.rows}, {board.dictionary}. Print at 100%: "
        f"{board.columns} squares are {pattern_mm[0]:g} mm, and a marker is {1000 * board.marker_m:g} mm. "
        "This is the bottom edge."
    )
    below_mm = min(pattern_mm[1] / 2 + 12, page_mm[1] / 2 - 6)
    axes.text(0, -below_mm, caption, ha="center", va="center", fontsize=7, color="0.4")
    figure.savefig(path, format="pdf")
    return name.title() if name else f"a sheet of {page_mm[0]:.0f} by {page_mm[1]:.0f} mm"
