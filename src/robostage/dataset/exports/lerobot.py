"""LeRobotDataset v3.0."""

import contextlib
import json
import os
import shutil
import wave
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from av.video.reformatter import VideoReformatter

from robostage.dataset.episode import Episode
from robostage.dataset.exports import card, statistics, videos
from robostage.dataset.exports.layout import Layout, layout_of
from robostage.dataset.exports.options import Options, Tell
from robostage.dataset.exports.shards import DATA_MB, FILE, FILES_A_CHUNK, VIDEO_MB, Reel, Tables
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.jobs import threads
from robostage.media.video import SOUND_RATE_HZ
from robostage.rig.calibration import Intrinsics

_EPISODES_A_GROUP = 20
_SAMPLED_EVERY, _SAMPLED_PX = 15, 150
_TASKS_AS_PANDAS_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": stored, "metadata": None}
        for name, kind, stored in [("task_index", "int64", "int64"), ("task", "unicode", "object")]
    ],
}


def _key(camera: str) -> str:
    return f"observation.images.{camera}"


def _film(
    episode: Episode, camera: str, size_px: tuple[int, int], options: Options, path: Path
) -> tuple[Floats, int, dict[int, float]]:
    """Returns the histogram of some frames, how many, and the rows whose own frames are damaged."""
    held: dict[int, float] = {}
    reframer, sampler, counts = (
        episode.reframer(camera, size_px, options.undistort),
        VideoReformatter(),
        np.zeros((3, 256)),
    )

    def frames() -> Iterator[av.VideoFrame]:
        for row, picture in enumerate(episode.pictures(camera, held)):
            frame = reframer.video(picture)
            if row % _SAMPLED_EVERY == 0:
                step = max(size_px) // _SAMPLED_PX + 1
                sample = sampler.reformat(
                    frame, size_px[0] // step, size_px[1] // step, "rgb24", interpolation="POINT", threads=1
                )
                counts[:] += statistics.histogram(np.array(sample.to_ndarray(), np.uint8))
            yield frame

    try:
        videos.encode(path, frames(), size_px, options.fps, options.codec, len(episode))
    except av.FFmpegError as error:
        raise RefusedError(f"can't write {camera} of {episode.take.path} as {options.codec}: {error}") from error
    return counts, -(-len(episode) // _SAMPLED_EVERY), held


def _table(columns: dict[str, Any]) -> Any:
    lists = {n: pa.FixedSizeListArray.from_arrays(v.ravel(), v.shape[1]) for n, v in columns.items() if v.ndim > 1}
    return pa.table(columns | lists)


def _write_sound(episode: Episode, camera: str, path: Path) -> None:
    with episode, contextlib.suppress(RefusedError):  # it has no sound
        samples = episode.audio(camera, len(episode) - 1, (len(episode) - 1) / episode.rate_hz)
        path.parent.mkdir(parents=True, exist_ok=True)
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, SOUND_RATE_HZ, 0, "NONE", ""))
            file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())


def _about(episode: Episode, number: int, layout: Layout, options: Options) -> dict[str, Any]:
    """Findings give only their kinds and times, since their words can name hosts and paths."""
    cameras = {}
    for name, size_px in layout.sizes_px.items():
        if episode.lens(name):
            lens, known = episode.reframer(name, size_px, options.undistort).lens, episode.calibration.cameras[name]
            cameras[name] = Intrinsics.of(lens).model_dump() | known.model_dump(
                include={"link", "link_from_camera", "world_from_camera", "measured"}
            )
    texts = ["id", "label", "object", "material", "verdict", *["operator"] * options.operators]
    about = {"episode_index": number, **{key: episode.summary[key] for key in texts}, "start_s": episode.times_s[0]}
    about["findings"] = [
        each.model_dump(exclude={"message"}) for each in episode.findings if each.camera in (None, *layout.sizes_px)
    ]
    about["calibration"] = {
        "source": episode.calibration.source,
        "anchored": episode.calibration.anchored,
        "cameras": cameras,
    }
    return about | ({"rig": episode.take.record().rig} if options.addresses else {})


def write(paths: Sequence[str], folder: Path, options: Options, tell: Tell) -> dict[str, Any]:
    os.environ.setdefault("SVT_LOG", "1")  # or the AV1 encoder prints its settings for each video
    layout, tasks = layout_of(paths, options, tell), dict[str, int]()
    cameras, total = list(layout.sizes_px), 0
    for each in (work := folder / ".parts"), folder / "meta":
        each.mkdir()

    def jobs() -> Iterator[tuple[Episode, str | None, Path]]:
        for number, path in enumerate(layout.paths):
            episode = options.episode(path)
            yield from ((episode, camera, work / f"{number}-{n}.mp4") for n, camera in enumerate([*cameras, None]))

    def work_on(job: tuple[Episode, str | None, Path]) -> tuple[Episode, Path, Any]:
        episode, camera, part = job
        return (
            episode,
            part,
            _film(episode, camera, layout.sizes_px[camera], options, part) if camera else layout.columns_of(episode),
        )

    reels = {camera: Reel(folder / "videos" / _key(camera), options.fps) for camera in cameras}
    data, episodes, pending = Tables(folder / "data"), Tables(folder / "meta" / "episodes"), []
    with (
        contextlib.closing(threads.lazily(work_on, jobs(), ahead=2)) as done,
        (folder / "meta" / "takes.jsonl").open("w") as about,
    ):
        for number in range(len(layout.paths)):
            *filmed, (episode, _, columns) = (next(done) for _ in range(len(cameras) + 1))
            for camera, (*_, (_, _, held)) in zip(cameras, filmed, strict=True):
                if held:
                    columns["flawed"][list(held)], columns[f"offset_s.{camera}"][list(held)] = (
                        True,
                        np.nan_to_num(list(held.values())),
                    )
                    tell(
                        f"{episode.take.path.name}: {len(held)} frame(s) of {camera} are damaged. Their rows "
                        "repeat the frame before, and are marked"
                    )
            rows, task = np.arange(len(episode)), episode.summary["task"]
            columns |= {
                "timestamp": (rows / options.fps).astype(np.float32),
                "frame_index": rows,
                "episode_index": rows * 0 + number,
            }
            columns |= {"index": rows + total, "task_index": rows * 0 + tasks.setdefault(task, len(tasks))}
            row: dict[str, Any] = {"episode_index": number, "tasks": [task], "length": len(rows)}
            row |= {"dataset_from_index": total, "dataset_to_index": (total := total + len(rows))}
            nested: dict[str, Any] = {"data": data.next_place(), "meta/episodes": episodes.next_place()}
            nested |= {
                f"stats/{name}": statistics.of_values(values, bool(layout.names_of(name)))
                for name, values in columns.items()
            }
            for camera, (_, part, (counts, sampled, _)) in zip(cameras, filmed, strict=True):
                reel, key = reels[camera], _key(camera)
                reel.counts, reel.sampled = reel.counts + counts, reel.sampled + sampled
                nested |= {
                    f"videos/{key}": reel.add(part, len(rows)),
                    f"stats/{key}": statistics.of_histogram(counts, sampled),
                }
                if options.audio:
                    _write_sound(episode, camera, folder / "audio" / camera / f"episode_{number:06}.wav")
            data.write(_table(columns))
            pending.append(
                row | {f"{group}/{name}": value for group, values in nested.items() for name, value in values.items()}
            )
            if len(pending) == _EPISODES_A_GROUP or number == len(layout.paths) - 1:
                episodes.write(pa.Table.from_pylist(pending))
                pending.clear()
            print(json.dumps(_about(episode, number, layout, options)), file=about)
            tell(f"{number + 1}/{len(layout.paths)} exported {episode.take.path.name}")
    data.close()
    episodes.close()
    threads.each(Reel.close, reels.values())
    shutil.rmtree(work)
    if "" in tasks:
        tell(
            "some takes have no task, which language-conditioned policies need. `robostage takes --edit` gives them one"
        )
    info = _write_meta(folder / "meta", layout, options, columns, data.paths, reels, list(tasks), total)
    (folder / "README.md").write_text(card.card_of(info, list(tasks), options), encoding="utf-8")
    return {"takes": layout.paths, "rows": total, "cameras": cameras}


def _write_meta(
    meta: Path,
    layout: Layout,
    options: Options,
    columns: dict[str, Any],
    data: list[Path],
    reels: dict[str, Reel],
    tasks: list[str],
    rows: int,
) -> dict[str, Any]:
    features: dict[str, Any] = {}
    stats = {_key(camera): statistics.of_histogram(reel.counts, reel.sampled) for camera, reel in reels.items()}
    for name, values in columns.items():
        features[name] = {
            "dtype": values.dtype.name,
            "shape": list(values.shape[1:] or [1]),
            "names": layout.names_of(name),
        }
        whole = [pq.ParquetFile(path).read([name]).column(0).combine_chunks() for path in data]
        flat = np.concatenate(
            [np.from_dlpack(w.flatten()) if values.ndim > 1 else np.array(w.cast(pa.float64())) for w in whole]
        )
        stats[name] = statistics.of_values(flat.reshape(rows, -1), bool(layout.names_of(name)))
    for camera, (width, height) in layout.sizes_px.items():
        video = {
            "height": height,
            "width": width,
            "codec": options.codec,
            "pix_fmt": "yuv420p",
            "fps": options.fps,
            "channels": 3,
        }
        details = {f"video.{key}": value for key, value in video.items()} | {"is_depth_map": False, "has_audio": False}
        features[_key(camera)] = {
            "dtype": "video",
            "shape": [height, width, 3],
            "names": ["height", "width", "channels"],
            "info": details,
        }
    info = {
        "codebase_version": "v3.0",
        "robot_type": layout.robot_type,
        "total_episodes": len(layout.paths),
        "total_frames": rows,
        "total_tasks": len(tasks),
        "chunks_size": FILES_A_CHUNK,
        "data_files_size_in_mb": DATA_MB,
        "video_files_size_in_mb": VIDEO_MB,
        "fps": options.fps,
        "splits": {"train": f"0:{len(layout.paths)}"},
        "data_path": f"data/{FILE}.parquet",
        "video_path": f"videos/{{video_key}}/{FILE}.mp4",
        "features": features,
    }
    for name, values in ("info", info), ("stats", stats):
        (meta / f"{name}.json").write_text(json.dumps(values, indent=1))
    table = pa.table(
        {"task_index": np.arange(len(tasks)), "task": tasks}, metadata={"pandas": json.dumps(_TASKS_AS_PANDAS_INDEX)}
    )
    pq.write_table(table, meta / "tasks.parquet")
    return info
