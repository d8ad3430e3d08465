"""robostage sync"""

from collections import Counter
from json import dumps
from pathlib import Path

from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.jobs import threads
from robostage.media.video import SUFFIXES
from robostage.rig.loader import load_lab
from robostage.sync import audio as sound
from robostage.sync import copies as cutting
from robostage.sync import loose
from robostage.sync import qr as counter
from robostage.sync.clocks import Shutter
from robostage.sync.result import Alignment, Video
from robostage.sync.take import align_take, alignment_path, distances_m, save_alignment
from robostage.takes.take import Take

_PLOT_SUFFIXES = ".png", ".pdf", ".svg"


def sync(
    paths: tuple[Path, ...] = (),
    /,
    readout_ms: float | None = None,
    exposure_ms: float | None = None,
    pulse_s: float = loose.PAPER_PULSE_S,
    audio: bool = False,
    qr: bool = False,
    rig: str | None = None,
    plot: Path | None = None,
    copies: Path | None = None,
    mosaic: Path | None = None,
    write_qr: Path | None = None,
    json: bool = False,
) -> None:
    """Find when the light came on in each video. A take's cameras are put on the robot's clock too.

    Args:
        paths: One take, or videos, or a folder of videos.
        readout_ms: From the first row's exposure to the last's, and 0 for a global shutter. A pulse train measures it.
        exposure_ms: Of each row.
        pulse_s: The length of the pulse to take, where a loose video has several.
        audio: Check each video against the sound, and align by it those that show no flash.
        qr: Check each video against the QR counter.
        rig: For --audio on loose videos, the rig whose cameras they are named after, for their distances.
        plot: Write the timeline to this .png, .pdf or .svg. A take always gets derived/sync.png.
        copies: Write trimmed, aligned copies into this folder.
        mosaic: Write all views into this .mp4.
        write_qr: Write the QR counter to this .mp4, to play on a phone.
        json: Print JSON and nothing else.
    """
    if not (paths or write_qr):
        terminal.bad_usage("sync", "give a take, or videos")
    if not (
        0 <= (readout_ms or 0) <= 200
        and 0.01 <= (1 if exposure_ms is None else exposure_ms) <= 200
        and 0 < pulse_s < 3600
    ):
        terminal.bad_usage(
            "sync", "--readout-ms is from 0 to 200, --exposure-ms from 0.01 to 200, and --pulse-s above 0"
        )
    if plot and plot.suffix.lower() not in _PLOT_SUFFIXES:
        terminal.bad_usage("sync", f"--plot ends in one of {', '.join(_PLOT_SUFFIXES)}")
    for path in filter(None, [plot, mosaic, write_qr]):
        if not path.absolute().parent.is_dir():
            raise RefusedError(f"there is no folder {path.parent}")
    take = Take(paths[0].absolute()) if len(paths) == 1 and Take(paths[0]).record_path.exists() else None
    videos = [] if take else [video for path in paths for video in _videos_in(path)]
    _check_outputs(list(take.path.glob("video/*/*")) if take else videos, take, copies, [mosaic, write_qr])
    if write_qr:
        counter.write_counter(write_qr)
    if not paths:
        print(dumps({"path": str(write_qr)}) if json else f"wrote {write_qr}")
        return
    shutter = Shutter(*(None if value is None else value / 1000 for value in (readout_ms, exposure_ms)))
    if take:
        alignment = align_take(take, shutter, by_audio=audio)
    else:
        alignment = loose.align_videos(videos, shutter, pulse_s)
        if audio:
            sound.compare(alignment, distances_m(load_lab(rig).rig.all_cameras) if rig else {}, everyone=True)
    if qr:
        starts_s = threads.each(counter.counter_start_s, [Path(video.path) for video in alignment.videos])
        for video, start_s in zip(alignment.videos, starts_s, strict=True):
            video.qr_start_s = start_s
    if json:
        terminal.print_json(alignment.model_dump())
    else:
        _print(alignment)
    _write(alignment, take, plot, copies, mosaic, quiet=json)
    if problems := [video for video in alignment.videos if video.problem]:
        raise RefusedError(f"{len(problems)} of {len(alignment.videos)} videos could not be aligned")


def _videos_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    videos = sorted(p for p in path.iterdir() if p.suffix.lower() in SUFFIXES and not p.name.startswith("."))
    if not videos:
        raise RefusedError(f"{path} holds no videos, and is not a take that was given alone")
    return videos


def _check_outputs(videos: list[Path], take: Take | None, copies: Path | None, others: list[Path | None]) -> None:
    if (
        not take
        and (copies or others[0])
        and (twice := [n for n, k in Counter(v.stem for v in videos).items() if k > 1])
    ):
        raise RefusedError(
            f"a loose video's camera is named by its file, and several are named {twice[0]}. Rename them"
        )
    written = [*filter(None, others), *(copies / f"{video.stem}.mp4" for video in videos if copies and not take)]
    if clash := {path.resolve() for path in written} & {video.resolve() for video in videos}:
        raise RefusedError(f"{min(clash)} is one of the videos, and would be written over. Name another place")


def _write(
    alignment: Alignment, take: Take | None, plot: Path | None, copies: Path | None, mosaic: Path | None, quiet: bool
) -> None:
    plots = [*filter(None, [plot]), *([alignment_path(take).with_suffix(".png")] if take else [])]
    if take:
        save_alignment(take, alignment)
    for path in plots:
        from robostage.sync.plots import write_plot  # matplotlib takes half a second to load

        write_plot(path, alignment, is_take=take is not None)
    aligned = [video for video in alignment.videos if video.start_s is not None]
    if copies:
        cutting.write_copies(copies, aligned)
    if mosaic:
        cutting.write_mosaic(mosaic, aligned)
    for path in () if quiet else filter(None, [*plots, copies, mosaic]):
        print(f"wrote {path}")


def _ms(seconds: float | None, layout: str = "{:.2f}") -> str:
    return "" if seconds is None else layout.format(1000 * seconds)


def _print(alignment: Alignment) -> None:
    videos = alignment.videos
    with_qr = [v.qr_start_s - v.light_on_s for v in videos if v.qr_start_s is not None and v.light_on_s is not None]

    def gap_s(video: Video, other_s: float | None, usual_s: float = 0.0) -> float | None:
        return None if other_s is None or video.light_on_s is None else other_s - video.light_on_s - usual_s

    parts = Counter(video.camera for video in videos)
    columns = {
        "video": [v.camera if parts[v.camera] == 1 else "/".join(Path(v.path).parts[-2:]) for v in videos],
        "light on, s": ["" if v.light_on_s is None else f"{v.light_on_s:.5f}" for v in videos],
        "± ms": [_ms(v.uncertainty_s) for v in videos],
        "keyframe": ["" if v.keyframe is None else str(v.keyframe) for v in videos],
        "readout, ms": [_ms(v.readout_s, "{:.1f}") for v in videos],
        "drift, ppm": [f"{v.drift_ppm:+.0f}" * (abs(v.drift_ppm) > 0.5) for v in videos],
        "to robot, ± ms": [_ms(v.robot_uncertainty_s, "{:.1f}") for v in videos],
        "sound, ms": [_ms(gap_s(v, v.audio_light_on_s), "{:+.1f}") * (v.method == "flash") for v in videos],
        "QR, ms": [_ms(gap_s(v, v.qr_start_s, with_qr[0] if with_qr else 0), "{:+.0f}") for v in videos],
        "note": [
            v.problem
            or v.note
            or "by sound" * (v.method == "audio")
            or "between two frames" * bool(v.in_blind_gap and not v.readout_s)
            for v in videos
        ],
    }
    if videos:
        terminal.print_table(list(columns), zip(*columns.values(), strict=True), drop_empty=True)
    if alignment.live_cameras:
        rows = [
            (c.camera, _ms(c.latency_s, "{:.1f}"), _ms(c.robot_uncertainty_s, "{:.1f}"), c.method)
            for c in alignment.live_cameras
        ]
        print()
        terminal.print_table(["live camera", "latency, ms", "± ms", "by"], rows)


def main(arguments: list[str]) -> None:
    terminal.run("sync", sync, arguments)
