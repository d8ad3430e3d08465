"""The cameras that the drift check has found far from their calibration, in this run's takes."""

from robostage.messages import topics
from robostage.nodes.peers import Status
from robostage.nodes.wire import Wire


class Displaced:
    """A verdict on an earlier run's take may be of an earlier calibration."""

    def __init__(self, wire: Wire) -> None:
        self.takes, self.cameras = set[str](), set[str]()
        self._verdict = Status(wire, topics.VERDICT, self._on_verdict)

    def _on_verdict(self) -> None:
        if self._verdict["id"] in self.takes:
            self.cameras.update(self._verdict["displaced_cameras"].split())

    def objection(self, cameras: list[str]) -> str:
        moved = ", ".join(name for name in cameras if name in self.cameras)
        cure = "Run `robostage calibration check TAKE --out FILE`, and launch again"
        return moved and f"{moved} has moved since it was calibrated. {cure}"
