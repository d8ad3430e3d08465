"""The DSLR array node's simulated side."""

import itertools
import time
from collections.abc import Callable

from robostage.dslrs.report import Report
from robostage.messages import images, stamps
from robostage.messages import types as msg
from robostage.nodes import twin_link
from robostage.nodes.base import RigNode
from robostage.nodes.camera_outlets import CameraOutlets, Stills
from robostage.takes.store import Store
from robostage.takes.take import Take
from robostage.twin import dslr
from robostage.twin.darkroom import Darkroom
from robostage.twin.renderer import Renderer
from robostage.twin.sensor import Sensor

_LIVE_VIEW_HZ = 15.0


class TwinDslrs:
    def __init__(self, node: RigNode) -> None:
        self._node, self._cameras = node, node.lab.rig.dslrs
        self._outlets = [CameraOutlets(node, camera) for camera in self._cameras]
        self._renderer = Renderer(node.lab, self._cameras)
        self._live_views: dict[str, Sensor] = {}
        self._darkroom = Darkroom()
        self._card: dslr.Card | None = None
        self._store: Store | None = None
        self._failed_take = self._problem = ""
        self._history = twin_link.follow(
            node,
            node.lab,
            lambda time_s, state: self._write(lambda card: card.add_state(time_s, state)),
            lambda time_s, on: self._write(lambda card: card.add_light_edge(time_s, on)),
        )
        node.every(1 / _LIVE_VIEW_HZ, self._show_live_views)
        self._stills, self._turns = Stills(node), itertools.cycle(zip(self._cameras, self._outlets, strict=True))
        node.every(self._stills.period_s, self._show_still)

    def follow(self, store: Store, take: Take | None, offset_ns: int) -> None:
        take_id = take.path.name if take else ""
        if self._store is None:
            self._store = store
            self._darkroom.add_unfinished(store, except_for=take_id)
        if self._card and self._card.take.path.name != take_id:
            self._write(dslr.Card.close)
            self._stop()
        if take and take_id != self._failed_take and not self._card and self._history.times_s:
            now_ns, self._problem, state_size = time.monotonic_ns(), "", len(self._history.state_at(0))
            try:
                self._card = dslr.Card(take, self._node.lab, now_ns / 1e9, now_ns + offset_ns, state_size)
            except OSError as error:
                self._fail(take, error)
        if not self._node.ending:
            self._darkroom.poll(time.monotonic())

    def _write(self, action: Callable[[dslr.Card], None]) -> None:
        if card := self._card:
            try:
                action(card)
            except OSError as error:
                self._fail(card.take, error)
                self._stop()

    def _fail(self, take: Take, error: OSError) -> None:
        self._failed_take, self._problem = take.path.name, f"the DSLRs can't record {take.path.name}: {error.strerror}"

    def _stop(self) -> None:
        if card := self._card:
            self._card = None
            self._darkroom.add(card.take)
            self._node.report()

    def _show_live_views(self) -> None:
        for camera, outlets in zip(self._cameras, self._outlets, strict=True):
            if self._history.times_s and outlets.watched:
                if camera.name not in self._live_views:
                    self._live_views[camera.name] = Sensor(
                        self._renderer, camera, dslr.readout_s(camera), live_view=True
                    )
                middle_s = self._history.times_s[-1] - dslr.readout_s(camera)
                outlets.send(stamps.system_ns(middle_s), self._live_views[camera.name].expose(self._history, middle_s))

    def _show_still(self) -> None:
        if self._history.times_s and self._stills.jpeg.listeners and not self._card:
            (camera, outlets), time_s = next(self._turns), self._history.times_s[-1]
            rgb = self._renderer.colour(camera, self._history.state_at(time_s), False, True)
            outlets.send_jpeg(
                stamps.system_ns(time_s), images.jpeg_image(msg.header(0), rgb).data.tobytes(), self._stills
            )

    def report(self) -> Report:
        card, pending, failed = self._card, self._darkroom.pending, self._darkroom.failed
        waiting = "" if self._history.times_s else "waiting for the twin"
        return Report(
            doing=waiting or ("recording" if card else "drawing movies" if pending else "ready"),
            waiting=waiting,
            open=card.take.path.name if card else "",
            rolling=card.take.path.name if card and card.all_rolling(time.monotonic()) else "",
            pending=sorted(pending),
            failed=failed,
            problem=self._problem or (f"can't draw the movies of {failed[-1]}" if failed else ""),
        )

    def wind_down(self) -> bool:
        self._darkroom.close()
        if (count := len(self._darkroom.pending)) and self._store:
            self._node.log.info(f"{count} take(s) still lack movies. The next launch on {self._store.path} draws them")
        return True
