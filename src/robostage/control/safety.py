"""The one road to the arm: decides whose wish is followed, and when the arm holds."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from robostage.control.limiter import Limiter
from robostage.control.wishes import STALE_S, Track, Wish
from robostage.geometry.arrays import Floats
from robostage.rig.loader import Lab

RATE_HZ = 250.0
_LONGEST_STEP_S = 2 / RATE_HZ  # time lost to a stall is never made up with a large step
_ENGAGE_RAD = 0.1
_ARM_LOST_S = 1.0
_MAX_LAG_RAD = 0.35
_MOVED_RAD = 0.03


class SafetyFilter:
    """Times are monotonic. Joint vectors are in the order of `Robot.joint_names`. It starts stopped."""

    def __init__(self, lab: Lab, sources: Sequence[str]) -> None:
        """`sources` are in falling priority."""
        self.limiter = Limiter(lab)
        self._gripper = lab.robot.gripper
        self._tracks = {source: Track(lab.robot.joint_names) for source in sources}
        self._measured: Floats | None = None
        self._measured_s = self._stepped_s = -np.inf
        self.opening_m: float | None = None
        """The gripper's target. Set it before the first step to keep a grip that an earlier filter made."""
        self.stopped_because: str | None = "it has just started"
        self.source: str | None = None
        self.holding_because = ""
        self.rejected: Counter[str] = Counter()
        self.last_rejection = ""

    def on_joints(self, now_s: float, measured: Floats) -> None:
        if self._measured is None:
            self.limiter.place(measured[:-1])
            self.opening_m = measured[-1] if self.opening_m is None else self.opening_m
        self._measured, self._measured_s = measured, now_s

    def on_wish(self, now_s: float, source: str, wish: Wish) -> None:
        if problem := self._tracks[source].accept(now_s, wish):
            self.rejected[source] += 1
            self.last_rejection = f"{source}: {problem}"

    def stop(self, reason: str) -> None:
        """Brake, and stay out until `resume`."""
        self.stopped_because = self.stopped_because or reason

    def resume(self) -> None:
        """What was wished before this is forgotten."""
        if self.stopped_because:
            self.stopped_because = None
            for track in self._tracks.values():
                track.clear()

    @property
    def at_rest(self) -> bool:
        return not self.limiter.velocity.any()

    def step(self, now_s: float) -> Floats | None:
        """The command for now, or None until the arm has been heard."""
        if self._measured is None or self.opening_m is None:
            return None
        dt_s = min(max(now_s - self._stepped_s, 1e-6), _LONGEST_STEP_S)
        self._stepped_s = now_s
        lag_rad = np.abs(self._measured[:-1] - self.limiter.position).max()
        if now_s - self._measured_s > _ARM_LOST_S:
            self.stop("the arm went silent")
        elif now_s - self._measured_s <= STALE_S and lag_rad > _MAX_LAG_RAD:
            self.stop("the arm is not following its commands")
        target = self._choose(now_s, self._measured)
        if target is not None:
            self.limiter.step(target[:-1], dt_s)
            if not np.isnan(target[-1]):
                wished_m = min(max(target[-1], self._gripper.lower), self._gripper.upper)
                most_m = self._gripper.max_speed * dt_s
                self.opening_m += min(max(wished_m - self.opening_m, -most_m), most_m)
        elif self.stopped_because and self.at_rest and lag_rad > _MOVED_RAD and now_s - self._measured_s <= STALE_S:
            self.limiter.place(self._measured[:-1])
        else:
            self.limiter.brake(dt_s)
        return np.append(self.limiter.position, self.opening_m)

    def _choose(self, now_s: float, measured: Floats) -> Floats | None:
        engaged, self.source, self.holding_because = self.source, None, ""
        if self.stopped_because:
            return None
        if now_s - self._measured_s > STALE_S:
            self.holding_because = "joint states are stale"
            return None
        for source, track in self._tracks.items():
            if (target := track.target(now_s)) is not None:
                if source != engaged and np.abs(target - measured)[:-1].max() > _ENGAGE_RAD:
                    self.holding_because = f"the {source} wish must first come within {_ENGAGE_RAD} rad of the arm"
                    return None
                self.source = source
                return target
        return None
