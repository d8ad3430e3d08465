"""Writes the open take, and watches the streams that takes need. The director tells it when."""

import json
import time
from pathlib import Path

from robostage.errors import RefusedError
from robostage.jobs import priority
from robostage.messages import topics
from robostage.messages.health import Health, Level
from robostage.nodes.base import RigNode
from robostage.nodes.peers import Status
from robostage.nodes.taps import Tap
from robostage.takes import disk, streams
from robostage.takes.recording import Recording
from robostage.takes.store import Store
from robostage.takes.take import MAX_TEXT, TEXTS

_BRAKING_S = 0.4


class RecorderNode(RigNode):
    name = "recorder"
    status_topic = topics.RECORDER_STATUS
    carries_images = True
    schedule = priority.run_next

    def __init__(self) -> None:
        super().__init__()
        self._store = Store(Path(self.parameter("out", "takes", "The folder that takes are saved in")))
        with_controller = self.parameter("with_controller", True, "Whether a take needs the hand controller's topics")
        for name, description in TEXTS.items():
            self.parameter(name, "", f"{description}. The director sets this", fixed=False)
        self._store_lock = self._store.claim()
        for problem in self._store.recover():
            self.log.warning(problem)
        self._recording: Recording | None = None
        self._ended_because, self._opened_s = "", 0.0
        self._missing_dslrs: list[str] = []

        steady = streams.steady_topics(self.lab.rig, with_controller)
        extras = self.lab.rig.recording.extra_topics
        known = [*(topic for topic, _ in steady), *streams.LATCHED_TOPICS, *streams.OCCASIONAL_TOPICS]
        types: dict[str, str | None] = dict.fromkeys(extras) | {topic.name: topic.type_name for topic in known}
        self._taps = {topic: Tap(topic, type_name, self._on_message) for topic, type_name in types.items()}
        self._watchdog = streams.Watchdog((topic.name, patience_s) for topic, patience_s in steady)
        self._rates = streams.Rates(self.lab.rig, time.monotonic())
        self._unwatched = [*(topic.name for topic in streams.LATCHED_TOPICS), *extras]
        self._required = {*self._watchdog.silent, *self._unwatched}
        self._watchdog.also_watch(extras)
        self._camera_topics = {c.name: {t.name for t in streams.camera_topics(c)} for c in self.lab.rig.live_cameras}
        self._dslrs = Status(self, topics.DSLR_STATUS)
        self._flash_seen_by: set[str] = set()
        self.ros.add_post_set_parameters_callback(lambda _: self._recording and self._recording.retitle(self._texts()))
        self.subscribe(topics.SYNC_EVENTS, lambda event: self._flash_seen_by.add(event.header.frame_id))
        self.serve("/recorder/start", self._start)
        self.serve("/recorder/stop", self._stop)
        self.every(0.1, self._watch)
        self.every(0.25, self._adapt)

    def _on_message(self, tap: Tap, data: bytes) -> None:
        self._watchdog.heard(tap.topic, time.monotonic())
        self._rates.counts[tap.topic] += 1
        if recording := self._recording:
            if tap.topic not in recording.topics:
                assert tap.type_name is not None
                recording.add_topic(tap.topic, tap.type_name, tap.offered(self))
            recording.write(tap.topic, data)

    def _adapt(self) -> None:
        for tap in self._taps.values():
            tap.adapt(self, without_gaps=self._recording is not None)

    def _watch(self) -> None:
        self._rates.update(time.monotonic())
        newly_silent = self._watchdog.check(time.monotonic())
        if (recording := self._recording) and not self.ending:
            # Opening the take waits for the disk, and that is no part of it.
            if (stalled_s := min(self._watchdog.stalled_s, time.monotonic() - self._opened_s)) > streams.SILENT_S:
                recording.note(
                    "stalled", f"the recorder stalled for {stalled_s:.1f} s, and may have lost messages", stalled_s
                )
            for topic in newly_silent:
                recording.note("silent", f"{topic} went silent", ago_s=streams.SILENT_S)
            if recording.record.id == self._dslrs["rolling"]:
                self._missing_dslrs = self._dslrs["missing"].split()
            recording.mark_missing([*self._missing_cameras(), *self._missing_dslrs])
            if reason := recording.check():
                recording.note("ended_early", f"the take ended early: {reason}")
                self._ended_because = f"{recording.record.id} ended early: {reason}"
                try:
                    self._stop()
                except RefusedError as error:
                    self._ended_because += f", and {error}"
        if newly_silent:
            self.report()

    def _missing(self) -> list[str]:
        if self._recording:
            return sorted(self._required - self._recording.topics)
        return sorted(
            {*self._watchdog.silent, *(topic for topic in self._unwatched if not self._taps[topic].published)}
        )

    def _missing_cameras(self) -> list[str]:
        missing = set(self._missing())
        return [name for name, own in self._camera_topics.items() if own & missing]

    def _owed_bytes(self) -> int:
        return int(self._dslrs["owed_bytes"] or 0)

    def _texts(self) -> dict[str, str]:
        return {name: self.ros.get_parameter(name).value[:MAX_TEXT] for name in TEXTS}

    def _start(self) -> str:
        if self._recording or self.ending:
            raise RefusedError("a take is already being recorded, or the graph is shutting down")
        self._adapt()
        self._flash_seen_by.clear()
        self._recording = Recording(self._store, self.lab, **self._texts(), owed_bytes=self._owed_bytes())
        self._ended_because, self._missing_dslrs = "", []
        for tap in self._taps.values():
            if tap.delivery and tap.delivery.latched:
                tap.subscribe(self, tap.delivery)  # which has each publisher send its last message again
        self._opened_s = time.monotonic()
        return str(self._recording.take.path)

    def _stop(self) -> str:
        if (recording := self._recording) is None:
            raise RefusedError("no take is being recorded")
        absent, self._recording = self._missing_cameras(), None
        recording.mark_missing([*absent, *self._missing_dslrs])
        if absent:
            recording.note("camera_missing", f"{', '.join(absent)}: it sent nothing", ago_s=recording.elapsed_s)
        blind = [name for name in recording.record.live_cameras if name not in {*self._flash_seen_by, *absent}]
        if blind and self.lab.rig.light:
            recording.note("no_flash", f"no flash was seen by {', '.join(blind)}", ago_s=recording.elapsed_s)
        recording.close()
        self.log.info(f"saved {recording.take.path}")
        return str(recording.take.path)

    def health(self) -> Health:
        recording, missing = self._recording, self._missing()
        of_cameras = {topic for own in self._camera_topics.values() for topic in own}
        values = {
            "store": str(self._store.path),
            "id": recording.record.id if recording else "",
            "path": str(recording.take.path) if recording else "",
            "offset_ns": str(recording.start_offset_ns) if recording else "",
            "missing": " ".join(topic for topic in missing if topic not in of_cameras),
            "missing_cameras": " ".join(self._missing_cameras()),
            "problem": next((tap.problem for tap in self._taps.values() if tap.problem), ""),
            "ended_because": self._ended_because,
            "slow_cameras": " ".join(self._rates.slow_cameras),
            "rates_hz": json.dumps(self._rates.hz),
            **self._texts(),
        }
        if self._store.path.is_dir():
            left_s = disk.seconds_left(self.lab.rig, self._store.path, self._owed_bytes())
            values["disk_left_min"] = f"{max(left_s, 0) / 60:.0f}"
        if problem := values["problem"]:
            return Health(problem, Level.ERROR, values)
        if silent := self._watchdog.went_silent:
            return Health(f"silent: {', '.join(silent)}", Level.ERROR, values)
        if self._ended_because:
            return Health(self._ended_because, Level.ERROR, values)
        if missing and not recording:
            return Health("waiting for the topics that a take needs", Level.WARN, values)
        return Health("recording" if recording else "ready", values=values)

    def wind_down(self) -> bool:
        if self._recording:
            if not self.ending_for(_BRAKING_S):
                return False  # the take shows the arm braking
            self._recording.note("ended_early", "the take ended early: the graph was shut down")
            self._stop()
        self.report()
        return True


NODE = RecorderNode
