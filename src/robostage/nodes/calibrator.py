"""Records one take for calibration, with the arm carrying the board if it has one, and calibrates from it."""

import subprocess
import sys
from functools import partial
from pathlib import Path

from robostage.calibration.take_footage import live_view_folder
from robostage.calibration.tour import plan_tour
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.jobs import children
from robostage.messages import topics
from robostage.messages import types as msg
from robostage.messages.health import NEEDS_BUTTON, Health
from robostage.nodes.awaiting import Awaiter
from robostage.nodes.base import RigNode
from robostage.nodes.peers import Status
from robostage.rig.calibration import check_writable
from robostage.takes.take import Take

_FOREVER_S = float("inf")
_STAY_S, _STILL_SCENE_S = 0.9, 2.0
_LIVE_VIEW_S = 20.0


class CalibratorNode(RigNode):
    name = "calibrator"

    def __init__(self) -> None:
        super().__init__()
        if (board := self.lab.rig.board) is None:
            raise RefusedError("there is no board. Start this node with `robostage launch calibrate board:=FILE`")
        self._result = Path(self.parameter("result", "calibration.json", "The calibration file to write")).expanduser()
        check_writable(self._result)
        count = self.parameter("poses", 30, "How many poses the arm carries the board to")
        self._wave_s = self.parameter("wave_s", 60.0, "How long to record a board that has no place")
        self._board, is_carried = board, board.place and self.lab.robot.moves(board.place.link)
        self._tour = plan_tour(self.lab, count) if is_carried else []
        self._awaiter = Awaiter(self, ["/take/start", "/take/stop", "/planner/move"])
        self._services, self._call, self._until = self._awaiter.services, self._awaiter.call, self._awaiter.until
        self._take, self._dslrs = Status(self, topics.TAKE_STATUS), Status(self, topics.DSLR_STATUS)
        self._safety, self._planner = Status(self, topics.SAFETY_STATUS), Status(self, topics.PLANNER_STATUS)
        self._doing, self._child = "", list[subprocess.Popen[bytes]]()
        self._awaiter.start("calibrate", self._run(), self._finish)

    def _say(self, doing: str) -> None:
        if doing != self._doing:
            self._doing = doing
            self.log.info(doing)

    async def _run(self) -> str:
        self._say("waiting for the cameras")
        while not await self._until(lambda: self._take["ready"] == "true", 15.0) and not self.ending:
            self._say(f"waiting: {self._take['not_ready'] or 'the director is not running'}")
        if self._tour:
            await self._move(self._tour[0], "moving home")
        live_views = await self._live_views()
        await self._call(self._services.set_parameters("director", {"task": "calibration"}))
        take = Take(Path(await self._call(self._services.trigger("/take/start"))))
        for name, jpeg in live_views.items():
            live_view_folder(take).mkdir(exist_ok=True)
            (live_view_folder(take) / f"{name}.jpg").write_bytes(jpeg)
        await self._perform()
        await self._call(self._services.trigger("/take/stop"))
        self._say(f"waiting for the movies of {take.path}")
        await self._until(lambda: False, 0.5)  # for the DSLRs' next word
        await self._until(lambda: take.path.name not in self._dslrs["open"] + self._dslrs["pending"], _FOREVER_S)
        return await self._calibrate(take)

    async def _perform(self) -> None:
        if not self._tour:
            self._say("keep the scene still" if self._board.place else f"wave the board for {self._wave_s:g} s")
            await self._until(lambda: False, _STILL_SCENE_S if self._board.place else self._wave_s)
        for number, goal in enumerate(self._tour[1:], 1):
            await self._move(goal, f"moving to pose {number} of {len(self._tour) - 1}")
            await self._until(lambda: False, _STAY_S)

    async def _move(self, goal: Floats, doing: str) -> None:
        safety, planner = self._safety, self._planner
        while not await self._until(lambda: safety["state"] not in ("", "stopped") and planner["move"] != "", 3.0):
            self._refuse_if_ending()
            self._say(f"the arm is {safety.health.message}")
        self._refuse_if_ending()
        if safety["board"] != self._board.model_dump_json():
            raise RefusedError("the safety filter doesn't know this board. Use `robostage launch calibrate`")
        self._say(doing)
        await self._call(self._services.set_parameters("planner", {"goal_rad": goal.tolist()}))
        number = await self._call(self._services.trigger("/planner/move"))
        while not await self._until(lambda: planner["move"] == number and planner["moving"] == "false", 1.0):
            self._refuse_if_ending()
            if planner["move"] != number or planner.age_s > 5:
                raise RefusedError("the planner was restarted, or another move took this one's place")
            if safety["holding_because"] == NEEDS_BUTTON:
                self._say(f"{doing}: hold the controller's move button, or the space bar in `robostage arm hold`")
        if failure := planner["failure"]:
            raise RefusedError(f"the arm's move ended early: {failure}")

    def _refuse_if_ending(self) -> None:
        if self.ending:
            raise RefusedError("interrupted")

    async def _live_views(self) -> dict[str, bytes]:
        jpegs: dict[str, bytes] = {}

        def keep(name: str, image: msg.CompressedImage) -> None:
            jpegs.setdefault(name, image.data.tobytes())

        # A few at a time, since each costs its host and its camera.
        for first in range(0, len(self.lab.rig.dslrs), 12):
            names = {camera.name for camera in self.lab.rig.dslrs[first : first + 12]} - set(
                self._dslrs["missing"].split()
            )
            taps = [self.subscribe(topics.CameraTopics(name).jpeg, partial(keep, name)) for name in names]
            await self._until(partial(names.issubset, jpegs), _LIVE_VIEW_S)
            for tap in taps:
                self.ros.destroy_subscription(tap)
        return jpegs

    async def _calibrate(self, take: Take) -> str:
        self._refuse_if_ending()
        self._say("calibrating")
        command = [sys.executable, "-m", "robostage", "calibrate", str(take.path), f"--out={self._result}"]
        self._child = [child := children.spawn(command)]
        await self._until(lambda: child.poll() is not None, _FOREVER_S)
        if child.returncode != 0:
            raise RefusedError(f"the take is kept, as {take.path}. `robostage calibrate` can use it again")
        return ""

    def _finish(self, success: bool, message: str) -> None:
        if not (success or self.ending):
            raise RefusedError(message)
        self.end()

    def health(self) -> Health:
        return Health(self._doing)

    def wind_down(self) -> bool:
        children.stop(self._child, grace_s=2.0)
        return True


NODE = CalibratorNode
