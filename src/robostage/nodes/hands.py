"""Tracks a bare hand, has the virtual arm follow it, and publishes each camera's picture with the arm drawn in."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import cast, get_args

import numpy as np

from robostage.control.reach import Reach
from robostage.errors import RefusedError
from robostage.hands.landmarks import Landmarker
from robostage.hands.live import LiveArm
from robostage.hands.recording import MOST_CAMERAS, Shot
from robostage.hands.survey import ModelFinder
from robostage.hands.tracking import Side, Tracker
from robostage.jobs import priority
from robostage.messages import images, motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level
from robostage.nodes.awaiting import Awaiter
from robostage.nodes.base import RigNode
from robostage.nodes.peers import Commanded, Status
from robostage.nodes.rgbd_feeds import RgbdFeeds
from robostage.rig.board import load_board
from robostage.rig.urdf import WORLD


class HandsNode(RigNode):
    name = "hands"
    status_topic = topics.HANDS_STATUS
    carries_images = True
    schedule = priority.run_next

    def __init__(self) -> None:
        super().__init__()
        side = self.parameter("hand", "any", "Which to follow: any, left or right").lower()
        board = self.parameter("board", "", "A board on the table, which places the arm")
        model = self.parameter("model", "", "MediaPipe's hand_landmarker.task. Without it, the models are fetched once")
        is_upright = self.parameter("upright", False, "Whether the gripper keeps pointing down")
        fixed = [camera for camera in self.lab.rig.live_cameras if camera.link == WORLD]
        if self.lab.rig.arm.driver != "twin" or not fixed:
            raise RefusedError("a bare hand needs a rig with a fixed live camera, and an arm with `driver: twin`")
        if side not in get_args(Side):
            raise RefusedError("the parameter hand is any, left or right")
        posed = {camera.name: mount for camera in fixed if (mount := self.lab.mount(camera)) is not None}
        self._poses = dict(list(posed.items())[:MOST_CAMERAS]) or {fixed[0].name: np.eye(4)}
        self._is_anchored, cameras = bool(posed), [camera for camera in fixed if camera.name in self._poses]
        Landmarker(task_file := Path(model).expanduser() if model else None)  # refuse now, not at the first frame
        tracker = Tracker(ModelFinder(task_file), cast(Side, side))
        self._arm = arm = LiveArm(
            Reach(self.lab), tracker, bool(posed), load_board(board) if board else None, is_upright
        )
        self._feeds, self._command, self._take = (
            RgbdFeeds(self, cameras),
            Commanded(self),
            Status(self, topics.TAKE_STATUS),
        )
        self._pictures = {name: self.publisher(topics.CameraTopics(f"{name}_arm").jpeg) for name in self._poses}
        self._wishes, self._static = self.publisher(topics.WISHES["program"]), self.publisher(topics.TF_STATIC)
        self._worker = ThreadPoolExecutor(1)
        self._seeing: Future[None] | None = None
        self._seen_s, self._told_place, self._refusal, self._is_wishing = 0.0, b"", "", False
        self._awaiter = Awaiter(self, [])
        for verb in arm.go, arm.grip, arm.raise_, arm.lower, arm.turn, arm.follow, arm.place:
            self._awaiter.serve(f"/hands/{verb.__name__.rstrip('_')}", partial(self._ask, verb))
        self.subscribe(topics.HANDS_POINT, lambda message: self._worker.submit(self._point, message))
        self.every(0.01, self._tick)

    async def _ask(self, verb: Callable[[], str]) -> str:
        if verb == self._arm.place and self._take["state"] not in ("", "idle"):
            raise RefusedError("the arm can't be placed anew in the middle of a take")
        self._refusal = ""
        await self._awaiter.until((answer := self._worker.submit(verb)).done, 30.0)
        return answer.result()

    def _point(self, message: msg.PointStamped) -> None:
        try:
            self._refusal = ""
            self._arm.point(message.header.frame_id.removesuffix("_arm"), (message.point.x, message.point.y))
        except RefusedError as error:
            self._refusal = str(error)

    def _tick(self) -> None:
        if (commanded := self._command.target(names := self.lab.robot.joint_names)) is None or self._feeds.silent:
            return
        if (wish := self._arm.wish(commanded)) is not None and not self.ending:
            self._wishes.send(motion.joint_point(time.time_ns(), names, wish))
        elif self._is_wishing:
            self._wishes.send(motion.release(time.time_ns()))
        self._is_wishing = wish is not None
        if (self._seeing is None or self._seeing.done()) and self._feeds.oldest_s > self._seen_s and not self.ending:
            if self._seeing:
                self._seeing.result()  # a crash in the worker is the node's
            self._seen_s = self._feeds.oldest_s
            self._seeing = self._worker.submit(self._see, self._feeds.snapshot(self._poses))

    def _see(self, shots: Callable[[], list[Shot]]) -> None:
        commanded = self._command.target(self.lab.robot.joint_names)
        for name, rgb in self._arm.see(self._seen_s, shots(), np.asarray(commanded)).items():
            self._pictures[name].send(images.jpeg_image(msg.header(time.time_ns(), f"{name}_optical_frame"), rgb))
        if (
            not self._is_anchored
            and (place := self._arm.world_from_room) is not None
            and place.tobytes() != self._told_place
        ):
            self._told_place = place.tobytes()
            self._static.send(
                motion.transforms(time.time_ns(), [(WORLD, f"{next(iter(self._poses))}_optical_frame", place)])
            )

    def health(self) -> Health:
        values = {"mode": "hand" if self._arm.pointed is None else "keys"}
        if silent := self._feeds.silent:
            return Health(f"waiting for {', '.join(silent)}", Level.WARN, values)
        if problem := self._refusal or self._arm.problem:
            return Health(problem, Level.WARN, values)
        return Health("following the hand" if self._arm.pointed is None else "following key poses", values=values)

    def wind_down(self) -> bool:
        return self._seeing is None or self._seeing.done()


NODE = HandsNode
