"""Success rates with their intervals, and tables of them for a spreadsheet and a paper."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from robostage import files
from robostage.takes.sheet import as_cell

STAGES = "miss", "grasp", "place"
_Z = 1.959964
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
}


def tally(stages: Iterable[str]) -> dict[str, Any]:
    """The interval is Wilson's, at 95%, which holds for few trials and for rates of 0 and 1."""
    stages = list(stages)
    count, rate = len(stages), stages.count("place") / max(len(stages), 1)
    middle = (count * rate + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(count * rate * (1 - rate) + _Z**2 / 4) / (count + _Z**2)
    interval = [round(max(middle - half, 0.0), 4), round(min(middle + half, 1.0), 4)]
    return {"trials": count, "success_rate": rate, "interval": interval, "stages": {s: stages.count(s) for s in STAGES}}


def write_table(stem: Path, rows: Sequence[Sequence[str]], text_columns: int) -> None:
    """As STEM.csv and STEM.tex. The first row is the heading, and the first columns are text that stays text."""
    csv.writer(written := io.StringIO()).writerows(
        [as_cell(cell) if place < text_columns or row is rows[0] else cell for place, cell in enumerate(row)]
        for row in rows
    )
    files.write_whole(stem.with_suffix(".csv"), written.getvalue())
    head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in rows)
    columns = "l" * text_columns + "r" * (len(rows[0]) - text_columns)
    files.write_whole(
        stem.with_suffix(".tex"),
        "\n".join(
            [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""]
        ),
    )


def _latex(text: str) -> str:
    return re.sub(r"[\\~^<>|\[*&%$#_{}]", lambda match: _LATEX.get(match[0], f"\\{match[0]}"), " ".join(text.split()))
