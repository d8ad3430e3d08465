"""A run's losses, as a table and a plot."""

from collections.abc import Sequence
from pathlib import Path

from robostage import files

Point = tuple[int, dict[str, float], dict[str, float]]
"""A step, the mean training losses since the last, and those on held-out takes."""


def write_curves(folder: Path, curve: Sequence[Point], with_plot: bool = True) -> None:
    rows = [
        f"{step},{name},{value:.6g},{held_out.get(name, '')}"
        for step, own, held_out in curve
        for name, value in own.items()
    ]
    files.write_whole(folder / "losses.csv", "\n".join(["step,loss,training,validation", *rows, ""]), sync=False)
    if curve and with_plot:
        from matplotlib.figure import Figure

        figure = Figure((4 * len(curve[0][1]), 3.2), layout="constrained")
        for axes, name in zip(figure.subplots(1, len(curve[0][1]), squeeze=False)[0], curve[0][1], strict=True):
            for label, values in (
                ("training", [each[1] for each in curve]),
                ("held-out takes", [each[2] for each in curve]),
            ):
                if name in values[0]:
                    axes.plot([each[0] for each in curve], [each[name] for each in values], ".-", label=label)
            axes.set(title=f"{name} loss", xlabel="step", ylim=(0, None))
            axes.legend()
        figure.savefig(folder / "losses.png", dpi=100)
