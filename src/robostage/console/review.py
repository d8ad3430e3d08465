"""One take, opened to be scrubbed: its plots and defects, and every view and the arm at any row."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pydantic

from robostage.console import tiles
from robostage.console.cinema import cinema_of
from robostage.console.snapshot import CLOUD_CAMERAS, Cloud, Snapshot, View, cloud_of
from robostage.dataset.episode import Episode
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.jobs import priority, threads
from robostage.rig import marks
from robostage.rig.volumes import Box, Volume
from robostage.takes.take import Take

_CACHE_BYTES = 256 << 20
_OPEN_PIXELS = 24 * 1920 * 1080  # an open decoder holds some ten frames
_PLOT_POINTS = 1500
_MOST_FINDINGS = 200


class Review:
    """A seek into a movie decodes half a second of it, so small pictures are made ahead of need, in idle time."""

    def __init__(self, take: Take, may_work: Callable[[], bool] = lambda: True) -> None:
        self._episode = episode = Episode(take.path, nearest=True)
        self.times_s, self.cinema = episode.times_s, cinema_of(take.path)
        self._may_work, self._closing = may_work, threading.Event()
        self._cache: dict[tuple[str, int], bytes] = {}
        self._cached_bytes = 0
        self._sizes_px = {camera: episode.size_px(camera) for camera in episode.cameras}
        pixels = np.cumsum([width * height for width, height in self._sizes_px.values()])
        self._kept_open = set(episode.cameras[: np.count_nonzero(pixels <= _OPEN_PIXELS)])
        self._views = {
            name: View(each.link, each.mount, each.lens)
            for name, each in episode.calibration.cameras.items()
            if each.mount is not None
        }
        self._depth_poses = {
            camera: world_from_camera
            for camera in [name for name in episode.cameras if episode.has_depth(name)][:CLOUD_CAMERAS]
            if (world_from_camera := episode.world_from_camera(camera)) is not None
        }
        record, self._boundaries = take.record(), {}
        rig, self._dslrs = record.rig, record.dslrs
        with contextlib.suppress(KeyError, pydantic.ValidationError):  # an imported take has no fence
            self._boundaries = marks.boundaries(Box(**rig["fence"]), [Volume(**each) for each in rig["keep_out"]])
        try:
            self._actions: Floats | None = episode.action
        except RefusedError:
            self._actions = None
        self._ahead = threading.Thread(target=self._work_ahead, daemon=True)
        self._ahead.start()

    def __len__(self) -> int:
        return len(self._episode)

    @property
    def is_prepared(self) -> bool:
        return not self._ahead.is_alive()

    def close(self) -> None:
        self._closing.set()
        self._episode.__exit__()

    def overview(self) -> dict[str, Any]:
        episode, step = self._episode, -(-len(self) // _PLOT_POINTS)
        may_come = not episode.summary["verdict_complete"]
        faults_first = sorted(episode.summary["findings"], key=lambda each: each["severity"] == "note")

        def series(values: Floats | None) -> list[list[float | None]]:
            return [] if values is None else np.where(np.isfinite(values), values.round(4), None)[::step].T.tolist()  # type: ignore[call-overload]

        return {
            "id": episode.summary["id"],
            "rows": len(self),
            "rate_hz": episode.rate_hz,
            "start_s": float(episode.times_s[0]),
            "cameras": [*episode.cameras, *episode.dropped_cameras],
            "dropped": episode.dropped_cameras,
            "awaited": [name for name in episode.dropped_cameras if name in self._dslrs and may_come],
            "findings": faults_first[:_MOST_FINDINGS],
            "joints": episode.joint_names,
            "step": step,
            "splats_s": self.cinema and self.cinema.times_s[[0, -1]].tolist(),
            "positions": series(episode.position),
            "actions": series(self._actions),
        }

    def tiles_at(self, row: int, chosen: str | None) -> dict[str, bytes]:
        """A frame that can't be decoded is empty."""
        widths_px = {c: tiles.CHOSEN_WIDTH_PX if c == chosen else tiles.WIDTH_PX for c in self._episode.cameras}
        jpegs = {camera: self._cache.get((camera, row), b"") * (camera != chosen) for camera in widths_px}
        lacking = [camera for camera, jpeg in jpegs.items() if not jpeg]
        return jpegs | dict(
            zip(lacking, threads.each(lambda c: self._decode(c, row, widths_px[c]), lacking), strict=True)
        )

    def _decode(self, camera: str, row: int, width_px: int) -> bytes:
        try:
            return tiles.encoded(self._frame(camera, row, width_px))
        except RefusedError:
            return b""
        finally:
            if camera not in self._kept_open and width_px == tiles.WIDTH_PX:
                self._episode.release(camera)

    def _frame(self, camera: str, row: int, width_px: int) -> Any:
        return self._episode.frame(camera, row, tiles.size_within(self._sizes_px[camera], width_px)).pixels

    def snapshot_at(self, row: int) -> Snapshot:
        if (robot := self._episode.robot) is None:
            return Snapshot(marks=self._boundaries, views=self._views)
        order, drawn = [self._episode.joint_names.index(name) for name in robot.joint_names], self._boundaries
        positions = self._episode.position[row, order]
        if self._actions is not None and np.abs((action := self._actions[row, order]) - positions).max() > 0.01:
            drawn = drawn | marks.wished_arm(robot, action)
        return Snapshot(robot, positions, drawn, self._views)

    def cloud_at(self, row: int) -> Cloud:
        images: list[Any] = []
        for camera, world_from_camera in self._depth_poses.items():
            with contextlib.suppress(RefusedError):
                depth_mm, rgb = self._episode.depth(camera, row).pixels, self._frame(camera, row, tiles.WIDTH_PX)
                images.append((world_from_camera[row], self._views[camera].lens, depth_mm, rgb))
        return cloud_of(images, self.snapshot_at(row))

    def _work_ahead(self) -> None:
        """The largest first, since their seeks cost most."""
        priority.run_thread_last()
        for camera, size_px in sorted(self._sizes_px.items(), key=lambda each: -each[1][0]):
            reframer, damaged = (
                self._episode.reframer(camera, tiles.size_within(size_px, tiles.WIDTH_PX)),
                dict[int, float](),
            )
            with contextlib.suppress(RefusedError, OSError):
                for row, frame in enumerate(self._episode.pictures(camera, damaged)):
                    while not self._may_work() and not self._closing.wait(0.25):
                        pass
                    if self._closing.is_set() or self._cached_bytes > _CACHE_BYTES:
                        return
                    if row not in damaged:
                        self._cache[camera, row] = jpeg = tiles.encoded(reframer.rgb(frame))
                        self._cached_bytes += len(jpeg)
