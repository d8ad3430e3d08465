"""The DSLR array node's real side."""

import itertools
from functools import partial

from robostage.dslrs.array import Array, check_rig
from robostage.dslrs.client import token_of
from robostage.dslrs.live_view import LiveView
from robostage.dslrs.report import Report
from robostage.messages import stamps
from robostage.nodes.base import RigNode
from robostage.nodes.camera_outlets import CameraOutlets, Stills
from robostage.takes.store import Store
from robostage.takes.take import Take


class CanonDslrs:
    def __init__(self, node: RigNode) -> None:
        check_rig(node.lab)
        token_of(node.lab)
        self._node = node
        self._array: Array | None = None
        self._outlets = {str(camera.serial): CameraOutlets(node, camera) for camera in node.lab.rig.canons}
        self._live_views: dict[str | None, LiveView] = {}
        """By serial. That of None is the stills."""
        self._stills, self._turns = Stills(node), itertools.cycle(self._outlets)
        node.every(0.25, self._choose_live_views)

    def follow(self, store: Store, take: Take | None, offset_ns: int) -> None:
        self._array = self._array or Array(self._node.lab, store, take)
        self._array.follow(take)

    def _choose_live_views(self) -> None:
        watched: dict[str | None, bool] = {serial: outlets.watched for serial, outlets in self._outlets.items()}
        watched[None] = bool(self._stills.jpeg.listeners and self._array and not self._array.report.open)
        for serial, is_watched in watched.items():
            wanted, view = is_watched and not self._node.ending, self._live_views.get(serial)
            if view and not view.thread.is_alive():
                del self._live_views[serial]
            elif view and not wanted:
                view.closing.set()
            elif wanted and not view and self._array:
                self._live_views[serial] = (
                    LiveView(self._array, itertools.repeat(serial), partial(self._publish, None))
                    if serial
                    else LiveView(self._array, self._turns, partial(self._publish, self._stills), self._stills.period_s)
                )

    def _publish(self, stills: Stills | None, serial: str, asked_s: float, jpeg: bytes) -> None:
        self._outlets[serial].send_jpeg(stamps.system_ns(asked_s), jpeg, stills)

    def report(self) -> Report:
        if self._array and not (self._array.thread.is_alive() or self._node.ending):
            raise RuntimeError("the array's thread has crashed")
        return self._array.report if self._array else Report()

    def wind_down(self) -> bool:
        if self._array is None:
            return True
        if self._live_views or not self._array.stopped:
            return False
        self._array.close()
        if count := len(self._array.report.pending + self._array.report.failed):
            self._node.log.info(f"{count} take(s) still lack movies. The next launch, or `robostage fetch`, gets them")
        return True
