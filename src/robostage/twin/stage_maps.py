"""Draws where a policy's trials missed, only grasped, and succeeded."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from robostage.twin.trials import Outcome, Trial

Results = Sequence[tuple[Trial, Outcome]]
_COLOURS = {"miss": "#c23b22", "grasp": "#f2c230", "place": "#2a8f6a"}


def draw_map(path: Path, title: str, results: Results) -> None:
    """By the cameras' swing and by their slide, or with neither by the object's start."""
    places = [trial.viewpoint for trial, _ in results]
    wanted = (_swings, any(each.theta_deg for each in places)), (_slides, any(any(each[:2]) for each in places))
    panels = [draw for draw, is_wanted in wanted if is_wanted] or [_starts]
    figure = Figure((5.4 * len(panels), 5.2), layout="constrained")
    for number, draw in enumerate(panels, 1):
        draw(figure.add_subplot(1, len(panels), number, polar=draw is _swings), results)
    counts = Counter[str](outcome.stage for _, outcome in results)
    handles = [Patch(color=colour, label=f"{stage}: {counts[stage]}") for stage, colour in _COLOURS.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(title, parse_math=False)
    figure.savefig(path, dpi=110)


def _cells(axes: Axes, places: Sequence[tuple[float, float]], results: Results) -> tuple[list[float], list[float]]:
    """Each is divided among its trials. Returns the middles of the columns and of the rows."""
    xs, ys = (sorted(set(each)) for each in zip(*places, strict=True))
    width, height = xs[1] - xs[0], ys[1] - ys[0]
    for x, y in set(places):
        stages = [outcome.stage for place, (_, outcome) in zip(places, results, strict=True) if place == (x, y)]
        middles = x + width * ((np.arange(len(stages)) + 0.5) / len(stages) - 0.5)
        colours = [_COLOURS[stage] for stage in sorted(stages, key=list(_COLOURS).index)]
        axes.bar(middles, height, width / len(stages), y - height / 2, color=colours)
        axes.bar(x, height, width, y - height / 2, fill=False, edgecolor="white", zorder=2)
    axes.set_ylim(ys[0] - height / 2, ys[-1] + height / 2)
    return xs, ys


def _swings(axes: Axes, results: Results) -> None:
    _, ys = _cells(axes, [(np.radians(t.viewpoint.phi_deg), t.viewpoint.theta_deg) for t, _ in results], results)
    axes.grid(False)
    axes.set(yticks=[ys[0], ys[-1]], xlabel="cameras swung, in degrees")
    axes.set_xticks(np.arange(4) * np.pi / 2, ["right", "up", "left", "down"])


def _slides(axes: Axes, results: Results) -> None:
    xs, ys = _cells(axes, [(100 * t.viewpoint.right_m, 100 * t.viewpoint.up_m) for t, _ in results], results)
    axes.set(xticks=xs, yticks=ys, xlabel="cameras slid right, in cm", ylabel="up, in cm", aspect="equal")


def _starts(axes: Axes, results: Results) -> None:
    x_m, y_m = np.transpose([outcome.start_m for _, outcome in results])
    axes.scatter(y_m, x_m, c=[_COLOURS[outcome.stage] for _, outcome in results])
    axes.set(xlim=(0.35, -0.35), ylim=(0.15, 0.65), aspect="equal")
    axes.set(xlabel="the object's start, as the arm sees it: y, in m", ylabel="x, in m")
