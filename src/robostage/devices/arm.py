"""What the arm node needs of an arm, be it the twin's or a real one."""

from typing import NamedTuple, Protocol

from robostage.geometry.arrays import Floats


class ArmState(NamedTuple):
    """In the order of `Robot.joint_names`."""

    position: Floats
    velocity: Floats
    acceleration: Floats
    effort: Floats


class Arm(Protocol):
    max_jump_rad: float
    """The largest step between two commands that it can take."""

    @property
    def problem(self) -> str:
        """Why it is not taking commands, or nothing if it is."""

    @property
    def target(self) -> Floats | None:
        """The last command that it took, or at first where it stands."""

    def command(self, stamp_s: float, target: Floats) -> None: ...

    def stop(self, reason: str) -> None:
        """Hold, with the grip kept, until `resume`."""

    def resume(self) -> None:
        """Raises a refusal if it can't. It never clears a fault."""

    def clear_fault(self) -> None:
        """The arm stays stopped."""

    def close(self) -> None: ...
