"""Runs a take: opens the recording, waits for the DSLRs to roll, flashes the light, and keeps the labels."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rclpy
from rcl_interfaces.msg import SetParametersResult

from robostage.errors import RefusedError
from robostage.messages import topics
from robostage.messages.health import Health, Level, health_by_node
from robostage.nodes.awaiting import Awaiter
from robostage.nodes.base import RigNode
from robostage.nodes.peers import Status
from robostage.rig.pulses import MAX_PATTERN_S
from robostage.sync import trains
from robostage.takes.ledger import by_reason
from robostage.takes.take import MAX_TEXT, TEXTS, Take

_RECORDER_SILENT_S = 0.7
_STATES = {"/take/start": "starting", "/take/stop": "stopping"}
_MISSING_FOR_GOOD_S = 2.0
_CAMERAS_OPEN_S = 10.0  # after launch, before a live camera that is silent counts as missing
_LIGHT_SETTLE_S = 0.12  # for the relay to open, and for the cameras to see that it has


class DirectorNode(RigNode):
    """Whether a take is open is the recorder's to say, so a restarted director carries on where it was."""

    name = "director"
    status_topic = topics.TAKE_STATUS

    def __init__(self) -> None:
        super().__init__()
        for name, description in TEXTS.items():
            self.parameter(name, "", f"{description}. It applies to the open take, or else the next", fixed=False)
        self._patience_s = self.parameter("start_timeout_s", 15.0, "How long a start waits for the topics it needs")
        self.ros.add_on_set_parameters_callback(self._check_texts)
        self.ros.add_post_set_parameters_callback(lambda _: self._pass_on_texts())
        self._awaiter = Awaiter(self, ["/recorder/start", "/recorder/stop", "/floodlight/flash"])
        self._services, self._call, self._until = self._awaiter.services, self._awaiter.call, self._awaiter.until
        self._recorder = Status(self, topics.RECORDER_STATUS, self._on_recorder)
        self._dslrs = Status(self, topics.DSLR_STATUS, self.report)
        self._light = Status(self, topics.FLOODLIGHT_STATUS)
        self._nodes: dict[str, Health] = {}
        self.subscribe(topics.DIAGNOSTICS, lambda message: self._nodes.update(health_by_node(message)))
        self._started_s = time.monotonic()
        self._was_open = self._knows_recorder = False
        self._last: Take | None = None
        self._discarded: list[Take] = []
        self._texts_at_stop: dict[str, str] = {}
        for verb in (self._start, self._stop, self._discard, self._restore, self._label):
            self._awaiter.serve(f"/take/{verb.__name__.lstrip('_')}", verb)

    async def _start(self) -> str:
        if self._open_id():
            raise RefusedError(f"{self._open_id()} is still being recorded. Stop it first")
        asked_s = time.monotonic()

        def is_decided() -> bool:
            settled = time.monotonic() > max(asked_s + _MISSING_FOR_GOOD_S, self._started_s + _CAMERAS_OPEN_S)
            return (problem := self._not_ready()) == "" or (settled and problem == self._too_few_cameras())

        await self._until(is_decided, self._patience_s)
        if problem := self._not_ready():
            raise RefusedError(f"can't start a take: {problem}")
        await self._call(self._services.set_parameters("recorder", self._texts()))
        absent = set(self._recorder["missing_cameras"].split())
        take = self._last = Take(Path(await self._call(self._services.trigger("/recorder/start"))))
        try:
            await self._roll(take.path.name, absent)
        except RefusedError as error:
            if self._open_id() and not self.ending:
                await self._discard()
            raise RefusedError(f"{take.path.name} could not start: {error}") from error
        return str(take.path)

    async def _roll(self, take_id: str, absent: set[str]) -> None:
        """The live cameras in `absent` are not waited for."""
        rig, recorder = self.lab.rig, self._recorder

        def is_recording_all() -> bool:
            late = recorder["missing"] or set(recorder["missing_cameras"].split()) - absent
            return self._open_id() == take_id and not late

        await self._until(is_recording_all, 5.0)
        if self._open_id() != take_id or recorder["missing"]:
            raise RefusedError(f"nothing arrived on {recorder['missing'] or 'the recorder'}")
        if rig.dslrs and not await self._until(lambda: self._dslrs["rolling"] == take_id, 12.0):
            raise RefusedError(f"the DSLRs did not roll ({self._dslrs.health.message})")
        if problem := self._too_few_cameras():
            raise RefusedError(problem)
        if rig.light:
            await self._flash(rig.light.fixed_pattern_s or trains.train_s(take_id, at_end=False))
        if self._open_id() != take_id:
            raise RefusedError(self._recorder["ended_because"] or "the recorder has stopped")

    async def _flash(self, pattern_s: Sequence[float]) -> None:
        await self._call(self._services.set_parameters("floodlight", {"pattern_s": " ".join(map(str, pattern_s))}))
        number = await self._call(self._services.trigger("/floodlight/flash"))
        if not await self._until(lambda: self._light["finished"] == number, MAX_PATTERN_S + 2) and not self.ending:
            raise RefusedError("the floodlight never finished its flash")
        if failure := self._light["failure"]:
            raise RefusedError(failure)
        await self._until(lambda: False, _LIGHT_SETTLE_S)

    async def _stop(self) -> str:
        if not self._open_id():
            self._clear_label()  # it was meant for a take that has ended, and not for the next
            raise RefusedError(f"no take is being recorded. {self._recorder['ended_because']}".strip(". "))
        light, self._texts_at_stop = self.lab.rig.light, self._texts()
        if light and light.fixed_pattern_s is None and self._light.age_s < _RECORDER_SILENT_S:
            with contextlib.suppress(RefusedError):  # without its second train, a take's drift is only less sure
                await self._flash(trains.train_s(self._open_id(), at_end=True))
        return await self._close()

    async def _close(self) -> str:
        await self._call(self._services.set_parameters("recorder", self._texts_of_take()))
        path = await self._call(self._services.trigger("/recorder/stop"))
        await self._until(lambda: not self._open_id() and not self._dslrs["open"], 2.0)
        return path

    async def _discard(self) -> str:
        take = self._latest()
        if self._open_id():
            await self._close()
        take.relabel(discarded=True)
        self._discarded = [*(other for other in self._discarded if other.path != take.path), take]
        return str(take.path)

    async def _restore(self) -> str:
        if not self._discarded:
            raise RefusedError("no take has been discarded since launch. Use `robostage take restore TAKE`")
        self._discarded[-1].relabel(discarded=False)
        return str(self._discarded.pop().path)

    async def _label(self) -> str:
        """Give the `label` parameter to the last take. An open take has it already."""
        if not self._open_id():
            label = self._texts()["label"]
            self._clear_label()
            self._latest().relabel(label=label)
        return str(self._latest().path)

    def _latest(self) -> Take:
        if self._last is None:
            raise RefusedError("no take has been recorded since launch. Name the take's folder")
        return self._last

    def _open_id(self) -> str:
        return self._recorder["id"] if self._recorder.age_s < 3 * _RECORDER_SILENT_S else ""

    def _not_ready(self) -> str:
        if self._recorder.age_s > _RECORDER_SILENT_S:
            return "the recorder is not running"
        if missing := self._recorder["missing"]:
            return self._recorder["problem"] or f"nothing is arriving on {missing.replace(' ', ', ')}"
        if self.lab.rig.dslrs and (waiting := self._dslrs["waiting"] or "not running" * (self._dslrs.age_s > 2)):
            return f"the DSLRs are not ready ({waiting})"
        if self.lab.rig.light and (problem := self._light["problem"] or "no floodlight node" * (self._light.age_s > 2)):
            return problem
        if self._recorder["missing_cameras"] and time.monotonic() - self._started_s < _CAMERAS_OPEN_S:
            return self._too_few_cameras() or "the live cameras are opening"
        return self._too_few_cameras()

    def _too_few_cameras(self) -> str:
        live, allowed = self._recorder["missing_cameras"].split(), self.lab.rig.recording.max_missing_cameras
        if (count := len(live) + len(self._dslrs["missing"].split())) <= allowed:
            return ""
        healths = {name: self._nodes.get(f"camera_{name}", Health("")) for name in live}
        reasons = {name: h.message if h.level == Level.ERROR else "it sends nothing" for name, h in healths.items()}
        because = "; ".join(filter(None, [by_reason(reasons), self._dslrs["missing_because"]]))
        return f"{count} missing camera(s), and the rig's max_missing_cameras is {allowed}. {because}"

    def _on_recorder(self) -> None:
        if not self._knows_recorder:
            # After a restart, the recorder still has what this node's last process told it.
            kept = [name for name, text in self._texts().items() if not text and (name != "label" or self._open_id())]
            self._knows_recorder = True
            self.ros.set_parameters_atomically([rclpy.Parameter(name, value=self._recorder[name]) for name in kept])
        if path := self._recorder["path"]:
            self._last, self._was_open = Take(Path(path)), True
        elif self._was_open:
            self._was_open, self._texts_at_stop = False, {}
            self._clear_label()

    def _texts(self) -> dict[str, str]:
        return {name: self.ros.get_parameter(name).value for name in TEXTS}

    def _texts_of_take(self) -> dict[str, str]:
        """What is typed while a take is being stopped is meant for the next, unless it is a label."""
        is_closing = self._awaiter.doing == "/take/stop" and self._open_id()
        return self._texts() | {
            name: text for name, text in self._texts_at_stop.items() if is_closing and name != "label"
        }

    def _check_texts(self, parameters: list[Any]) -> Any:
        too_long = [p.name for p in parameters if isinstance(p.value, str) and len(p.value) > MAX_TEXT]
        reason = f"{too_long[0]} has at most {MAX_TEXT} characters" if too_long else ""
        return SetParametersResult(successful=not too_long, reason=reason)

    def _pass_on_texts(self) -> None:
        """At once, so that they outlast a crash of either node."""
        if self._knows_recorder:
            self._services.set_parameters("recorder", self._texts_of_take()).done()

    def _clear_label(self) -> None:
        self.ros.set_parameters([rclpy.Parameter("label", value="")])

    def health(self) -> Health:
        take_id, recorder = self._open_id(), self._recorder.health
        state = _STATES.get(self._awaiter.doing, "recording" if take_id else "idle")
        values = {"state": state, "id": take_id, "path": str(self._last.path) if self._last else "", **self._texts()}
        values["not_ready"] = self._not_ready()
        values["ready"] = str(not values["not_ready"]).lower()
        patience_s = _RECORDER_SILENT_S * (1 if self._was_open else 3)  # it may be slow while the graph starts
        if patience_s < self._recorder.age_s < float("inf") and state != "stopping":
            return Health("the recorder has gone silent", Level.ERROR, values)
        if recorder.level == Level.ERROR:
            return Health(recorder.message, Level.ERROR, values)
        return Health(f"{state} {take_id}".strip(), values=values)

    def wind_down(self) -> bool:
        return not self._awaiter.doing


NODE = DirectorNode
