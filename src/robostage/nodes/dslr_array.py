"""The twin's DSLRs. They roll while the recorder has a take open, and show a live view to whoever subscribes."""

import time
from pathlib import Path

from robostage.geometry.arrays import Floats
from robostage.messages import stamps, topics
from robostage.messages.health import Health, Level, health_of
from robostage.nodes import twin_link
from robostage.nodes.base import RigNode
from robostage.nodes.camera_outlets import CameraOutlets
from robostage.takes.store import Store
from robostage.takes.take import Take
from robostage.twin import dslr
from robostage.twin.darkroom import Darkroom
from robostage.twin.renderer import Renderer
from robostage.twin.sensor import Sensor

_LIVE_VIEW_HZ = 15.0
_MOST_LISTED = 20
_RECORDER_LOST_S = 3.0


class DslrArrayNode(RigNode):
    name = "dslr_array"
    status_topic = topics.DSLR_STATUS
    carries_images = True

    def __init__(self) -> None:
        super().__init__()
        self._cameras = self.lab.rig.dslrs
        if self._cameras:
            twin_link.require_twin(self, "DSLRs")
        self._outlets = [CameraOutlets(self, camera) for camera in self._cameras]
        self._renderer = Renderer(self.lab, self._cameras) if self._cameras else None
        self._live_views: dict[str, Sensor] = {}
        self._darkroom = Darkroom()
        self._card: dslr.Card | None = None
        self._store = self._failed_take = self._problem = ""
        self._recorder, self._recorder_s = Health(""), 0.0
        self._history = twin_link.follow(self, self._on_state, self._on_light)
        self.subscribe(topics.RECORDER_STATUS, lambda message: self._on_recorder(health_of(message)))
        self.every(0.05, self._tend)
        self.every(1 / _LIVE_VIEW_HZ, self._show_live_views)

    def _on_recorder(self, recorder: Health) -> None:
        self._recorder, self._recorder_s = recorder, time.monotonic()
        if not self._store:
            self._store = recorder["store"]
            self._darkroom.add_unfinished(Store(Path(self._store)), except_for=recorder["id"])
        self._tend()

    def _tend(self) -> None:
        now_s = time.monotonic()
        wanted = self._recorder["path"] if now_s - self._recorder_s < _RECORDER_LOST_S else ""
        if self._card and str(self._card.take.path) != wanted:
            self._stop()
        if wanted not in ("", self._failed_take) and not self._card and self._cameras and self._history.times_s:
            self._start(Take(Path(wanted)))
        if not self.ending:
            self._darkroom.poll(now_s)

    def _start(self, take: Take) -> None:
        now_ns, self._problem = time.monotonic_ns(), ""
        state_size = len(self._history.state_at(0))
        try:
            self._card = dslr.Card(take, self.lab, now_ns / 1e9, now_ns + int(self._recorder["offset_ns"]), state_size)
        except OSError as error:
            self._fail(take, error)

    def _on_state(self, time_s: float, state: Floats) -> None:
        if card := self._card:
            try:
                card.add_state(time_s, state)
            except OSError as error:
                self._fail(card.take, error)

    def _on_light(self, time_s: float, on: bool) -> None:
        if card := self._card:
            try:
                card.add_light_edge(time_s, on)
            except OSError as error:
                self._fail(card.take, error)

    def _fail(self, take: Take, error: OSError) -> None:
        self._failed_take, self._problem = str(take.path), f"the DSLRs can't record {take.path.name}: {error.strerror}"
        self._stop()

    def _stop(self) -> None:
        if card := self._card:
            self._card = None
            self._darkroom.add(card.take)
            try:
                card.close()
            except OSError as error:
                self._fail(card.take, error)
            self.report()

    def _show_live_views(self) -> None:
        if self._renderer is None or not self._history.times_s:
            return
        for camera, outlets in zip(self._cameras, self._outlets, strict=True):
            if outlets.watched:
                if camera.name not in self._live_views:
                    self._live_views[camera.name] = Sensor(self._renderer, camera, dslr.readout_s(camera))
                middle_s = self._history.times_s[-1] - dslr.readout_s(camera)
                stamp_ns = stamps.system_ns(middle_s)
                outlets.send(stamp_ns, self._live_views[camera.name].expose(self._history, middle_s))

    def health(self) -> Health:
        card, pending, failed = self._card, self._darkroom.pending, self._darkroom.failed
        values = {
            "open": card.take.path.name if card else "",
            "rolling": card.take.path.name if card and card.all_rolling(time.monotonic()) else "",
            "pending": " ".join(pending[:_MOST_LISTED]),
            "failed": " ".join(failed[:_MOST_LISTED]),
        }
        if problem := self._problem or (failed and f"can't draw the movies of {failed[-1]}"):
            return Health(problem, Level.ERROR, values)
        if self._cameras and not self._history.times_s:
            return Health("waiting for the twin", Level.WARN, values)
        return Health("recording" if card else "drawing movies" if pending else "ready", values=values)

    def wind_down(self) -> bool:
        if self._card and not self.ending_for(1.0):
            return False  # roll until the recorder has closed the take
        self._stop()
        self._darkroom.close()
        if pending := len(self._darkroom.pending):
            self.log.info(f"{pending} take(s) still lack movies. The next launch on {self._store} draws them")
        return True


NODE = DslrArrayNode
