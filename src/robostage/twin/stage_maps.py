"""Draws where a policy's trials missed, only grasped, and succeeded."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from robostage.twin.trials import Outcome, Trial
from robostage.twin.viewpoints import CAP, SLIDES

_COLOURS = {"miss": "#c23b22", "grasp": "#f2c230", "place": "#2a8f6a"}


def draw_map(path: Path, title: str, results: Sequence[tuple[Trial, Outcome]]) -> None:
    """By the cameras' swing, or else their slide, or else the object's start. A cell is divided among its trials."""
    swings = any(trial.viewpoint.theta_deg for trial, _ in results)
    slides = any(any(trial.viewpoint[:2]) for trial, _ in results)
    figure = Figure((5.4, 5.2), layout="constrained")
    axes, cells = figure.add_subplot(polar=swings), defaultdict[tuple[float, float], list[str]](list)
    for trial, outcome in results:
        right_m, up_m, theta_deg, phi_deg = trial.viewpoint
        cells[(np.radians(phi_deg), theta_deg) if swings else (100 * right_m, 100 * up_m)].append(outcome.stage)
    if swings or slides:
        width, height = (
            (np.pi / 4, CAP[8].theta_deg)
            if swings
            else (100 * (SLIDES[5].right_m - SLIDES[0].right_m), 100 * (SLIDES[1].up_m - SLIDES[0].up_m))
        )
        for (x, y), stages in cells.items():
            lefts = x + width * ((np.arange(len(stages)) + 0.5) / len(stages) - 0.5)
            colours = [_COLOURS[stage] for stage in sorted(stages, key=list(_COLOURS).index)]
            axes.bar(lefts, height, width / len(stages), y - height / 2, color=colours)
            axes.bar(x, height, width, y - height / 2, fill=False, edgecolor="white")
        if swings:
            axes.grid(False)
            axes.set(ylim=(-height / 2, 25 + height / 2), yticks=[0, 25], xlabel="cameras swung, in degrees")
            axes.set_xticks(np.arange(4) * np.pi / 2, ["right", "up", "left", "down"])
        else:
            xs, ys = (sorted(set(each)) for each in zip(*cells, strict=True))
            axes.set(xticks=xs, yticks=ys, xlabel="cameras slid right, in cm", ylabel="up, in cm", aspect="equal")
    else:
        x_m, y_m = np.transpose([outcome.start_m for _, outcome in results])
        axes.scatter(y_m, x_m, c=[_COLOURS[outcome.stage] for _, outcome in results])
        axes.set(xlim=(0.35, -0.35), ylim=(0.15, 0.65), aspect="equal")
        axes.set(xlabel="the object's start, as the arm sees it: y, in m", ylabel="x, in m")
    counts = Counter[str](outcome.stage for _, outcome in results)
    handles = [Patch(color=colour, label=f"{stage}: {counts[stage]}") for stage, colour in _COLOURS.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(title, parse_math=False)
    figure.savefig(path, dpi=110)
