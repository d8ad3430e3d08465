"""A picture of an alignment: each video on one timeline, how sure each is, and how the checks agree."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from robostage.sync import qr
from robostage.sync.result import Alignment, Video

_FLASH, _RESCUED, _CHECK, _PROBLEM, _LIGHT = "tab:blue", "tab:green", "tab:orange", "tab:red", "gold"
_MOST_NAMED = 100


def write_plot(path: Path, alignment: Alignment, is_take: bool) -> None:
    videos = alignment.videos
    with_qr = [video for video in videos if video.qr_start_s is not None and video.light_on_s is not None]
    rows_in = min(1.5 + 0.17 * (len(videos) + len(alignment.live_cameras)), 20)
    figure = Figure(figsize=(11, rows_in + 3 * bool(with_qr)), layout="constrained")
    axes = figure.subplot_mosaic(
        "TE;QQ" if with_qr else "TE",
        width_ratios=[3, 1],
        height_ratios=[rows_in, *[3] * bool(with_qr)],
    )
    _timeline(axes["T"], alignment, is_take)
    _errors(axes["E"], alignment)
    axes["E"].set(ylim=axes["T"].get_ylim(), yticks=[])
    if with_qr:
        _shifts(axes["Q"], with_qr)
    keys = {"aligned by the flash": _FLASH, "the light": _LIGHT}
    keys |= {"aligned by sound": _RESCUED} if any(video.method == "audio" for video in videos) else {}
    handles = [Patch(color=colour, label=label) for label, colour in keys.items()]
    figure.legend(handles=handles, loc="outside upper left", ncols=3, frameon=False, fontsize=8)
    figure.savefig(path, dpi=110)


def _timeline(axes: Axes, alignment: Alignment, is_take: bool) -> None:
    edges = alignment.light_edges
    for (on_s, _), (off_s, _) in zip(edges[::2], edges[1::2], strict=False):
        axes.axvspan(on_s, off_s, color=_LIGHT, alpha=0.6, linewidth=0, zorder=2)
    axes.axvline(edges[0][0] if edges else 0.0, color=_LIGHT, zorder=2)
    for row, video in enumerate(alignment.videos):
        if video.start_s is None:
            axes.text(
                0.01,
                row,
                video.problem or video.note or "",
                color=_PROBLEM,
                va="center",
                size=8,
                parse_math=False,
                clip_on=True,
                transform=axes.get_yaxis_transform(),
            )
        else:
            axes.barh(
                row, video.duration_s or 0.0, 0.7, video.start_s, color=_FLASH if video.method == "flash" else _RESCUED
            )
    for row, camera in enumerate(alignment.live_cameras, len(alignment.videos)):
        words = f"stamps {1000 * camera.latency_s:.1f} ms late, by {camera.method}"
        axes.text(0.01, row, words, va="center", size=8, transform=axes.get_yaxis_transform())
    names = [video.camera for video in alignment.videos] + [live.camera for live in alignment.live_cameras]
    rows = range(0, len(names), 1 + len(names) // _MOST_NAMED)
    axes.set_yticks(rows, [names[row][:30] for row in rows], size=8, parse_math=False)
    axes.set(
        ylim=(len(names) - 0.3, -0.7), xlabel=f"seconds after the {'start of the take' if is_take else 'first pulse'}"
    )


def _errors(axes: Axes, alignment: Alignment) -> None:
    for row, video in enumerate(alignment.videos):
        if video.uncertainty_s is not None:
            axes.errorbar(
                0, row, xerr=1000 * video.uncertainty_s, color=_FLASH if video.method == "flash" else _RESCUED
            )
    checked = [
        (1000 * (video.audio_light_on_s - video.light_on_s), row)
        for row, video in enumerate(alignment.videos)
        if video.method == "flash" and video.audio_light_on_s is not None and video.light_on_s is not None
    ]
    if checked:
        axes.plot(*np.transpose(checked), ".", color=_CHECK, zorder=3)
    axes.axvline(0, color="grey", linewidth=0.5)
    axes.set_xlabel("uncertainty" + ", and by sound (dots)" * bool(checked) + ", ms")


def _shifts(axes: Axes, videos: list[Video]) -> None:
    """As in the paper's figure 6."""
    by_light, by_qr = (qr.RATE_HZ * np.array([getattr(v, key) for v in videos]) for key in ("light_on_s", "qr_start_s"))
    axes.plot(by_light - by_light[0], "o-", color=_FLASH, label="floodlight", markersize=6)
    axes.plot(by_qr - by_qr[0], "x--", color=_CHECK, label="QR code")
    rows = range(0, len(videos), 1 + len(videos) // _MOST_NAMED)
    axes.set_xticks(rows, [videos[row].camera[:30] for row in rows], size=7, rotation=90, parse_math=False)
    axes.set_ylabel("shift from the first camera, frames")
    axes.legend()
