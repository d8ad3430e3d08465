"""The one road to the arm: decides whose wish is followed, and when the arm holds."""

import math
import operator
from collections import Counter

import numpy as np

from robostage.control.grip_pickup import GripPickup
from robostage.control.interventions import Interventions
from robostage.control.limiter import NO_SOLUTION, Limiter
from robostage.control.wishes import POLICY_PRESENT_S, STALE_S, BadWishError, Track, Wish
from robostage.geometry.arrays import Floats
from robostage.messages.health import NEEDS_BUTTON
from robostage.messages.topics import WISHES
from robostage.rig.loader import Lab

RATE_HZ = 250.0
ENGAGE_RAD = 0.1
_LONGEST_STEP_S = 2 / RATE_HZ  # time lost to a stall is never made up with a large step
_HALTED_S = 0.04  # after this long with no command, the arm is standing at the last one
_ARM_LOST_S = 1.0
_MAX_LAG_RAD = 0.35
_MOVED_RAD = 0.03
_MOVED_GRIPPER_M = 0.003


class SafetyFilter:
    """Times are monotonic. Joint vectors are in the order of `Robot.joint_names`. It starts stopped."""

    def __init__(self, lab: Lab) -> None:
        self.limiter = Limiter(lab)
        self._gripper = lab.robot.gripper
        self._programs_need_button = lab.rig.arm.driver != "twin"
        self._tracks = {source: Track(lab.robot.joint_names) for source in WISHES}
        self._measured: Floats | None = None
        self._measured_s = self._stepped_s = self._button_s = -math.inf
        self._lag_rad, self._grip_error_at_stop_m = 0.0, math.inf
        self._arm_problem, self._pickup = "", GripPickup(0.0)
        self.opening_m: float | None = None
        """The gripper's target. Set it before the first step to keep a grip that an earlier filter made."""
        self.stopped_because: str | None = "it has just started"
        self.source: str | None = None
        self.overridden: set[str] = set()
        """A policy stays here until a resume, and a program until it has gone quiet."""
        self._policy_waits_until_s = -math.inf
        self.holding_because = ""
        self.rejected: Counter[str] = Counter()
        self.interventions = Interventions()

    def on_joints(self, measured_s: float, measured: Floats) -> None:
        if self._measured is None:
            self.limiter.place(measured[:-1])
            self.opening_m = float(measured[-1]) if self.opening_m is None else self.opening_m
        self._measured, self._measured_s = measured, measured_s
        self._lag_rad = max(map(abs, map(operator.sub, measured.tolist(), self.limiter.position.tolist())))

    def on_arm(self, now_s: float, problem: str) -> None:
        """Why the arm's driver is not taking commands, or nothing if it is."""
        self._arm_problem = problem
        if problem:
            self.stop(now_s, problem)

    def on_button(self, now_s: float, held: bool) -> None:
        self._button_s = now_s if held else -math.inf

    def on_wish(self, now_s: float, source: str, wish: Wish) -> None:
        if source == "policy":  # one that only holds names its joints, and one that has ended doesn't
            self._policy_waits_until_s = now_s + POLICY_PRESENT_S if wish.names else -math.inf
        if not wish.points:
            self.release(source)
            return
        try:
            self._tracks[source].accept(now_s, wish)
        except BadWishError as problem:
            self.reject(now_s, source, f"a {source} wish: {problem}")

    def reject(self, now_s: float, sender: str, reason: str) -> None:
        self.rejected[sender] += 1
        self.interventions.note(now_s, "rejected", reason)

    def release(self, source: str) -> None:
        self._tracks[source].clear()
        self.source = None if self.source == source else self.source

    def is_playing_ahead(self, now_s: float, source: str) -> bool:
        """Whether the source's last wish would outlast the source by more than a moment."""
        return self._tracks[source].is_live(now_s + STALE_S)

    def stop(self, now_s: float, reason: str) -> None:
        """Brake, and stay out until `resume`."""
        if not self.stopped_because:
            self.stopped_because, self._grip_error_at_stop_m = reason, self._grip_error_m()
            self.interventions.note(now_s, "stop", reason)

    def resume(self, now_s: float) -> None:
        """Also lets an overridden policy back in. What was wished before this is forgotten."""
        for source in self._tracks if self.stopped_because else self.overridden:
            self.release(source)
        if self.stopped_because and self._measured is not None and self._someone_moved_the_gripper():
            self.opening_m = float(self._measured[-1])
        self.stopped_because = None
        self.overridden.discard("policy")
        self.interventions.note(now_s, "resume", "resumed")

    @property
    def arm_is_elsewhere(self) -> bool:
        """Whether the driver must stop, so that commands can start again from where the arm is."""
        return self._lag_rad > _MOVED_RAD

    def hears_arm(self, now_s: float) -> bool:
        return now_s - self._measured_s <= STALE_S

    @property
    def at_rest(self) -> bool:
        return not self.limiter.velocity.any()

    def step(self, now_s: float) -> Floats | None:
        """The command for now, or None until the arm has been heard."""
        if self._measured is None or self.opening_m is None:
            return None
        dt_s = min(max(now_s - self._stepped_s, 1e-6), _LONGEST_STEP_S)
        if now_s - self._stepped_s > _HALTED_S:
            self.limiter.velocity[:] = 0
        self._stepped_s, hears_arm = now_s, self.hears_arm(now_s)
        if now_s - self._measured_s > _ARM_LOST_S:
            self.stop(now_s, "the arm went silent")
        elif hears_arm and self._lag_rad > _MAX_LAG_RAD:
            self.stop(now_s, "the arm is not following its commands")
        target = self._choose(now_s, self._measured)
        if self.holding_because:
            self.interventions.note(now_s, "hold", self.holding_because)
        if target is not None:
            self._follow(now_s, target, self.opening_m, dt_s)
        elif self._arm_problem and hears_arm and self.at_rest:
            # The command may jump to where the arm is only while the driver is ignoring it.
            self.limiter.place(self._measured[:-1])
            self._lag_rad = 0.0
        else:
            self.limiter.brake(dt_s)
        command = np.empty(len(self._measured))
        command[:-1], command[-1] = self.limiter.position, self.opening_m
        return command

    def _follow(self, now_s: float, target: list[float], opening_m: float, dt_s: float) -> None:
        self.limiter.step(target, dt_s, slow=self.source == "program" and self._programs_need_button)
        if obstacle := self.limiter.obstacle:
            self.interventions.note(now_s, "hold" if obstacle == NO_SOLUTION else "boundary", obstacle)
        if not math.isnan(wished_m := target[-1]):
            wished_m = self._pickup.opening_m(wished_m) if self.source == "teleop" else wished_m
            wished_m, most_m = (
                min(max(wished_m, self._gripper.lower), self._gripper.upper),
                self._gripper.max_speed * dt_s,
            )
            self.opening_m = min(max(wished_m, opening_m - most_m), opening_m + most_m)

    def _choose(self, now_s: float, measured: Floats) -> list[float] | None:
        engaged, self.source, self.holding_because = self.source, None, ""
        if self.stopped_because:
            return None
        live = [source for source, track in self._tracks.items() if track.is_live(now_s)]
        if self.overridden:
            if "program" not in live:
                self.overridden.discard("program")
            live = [source for source in live if source not in self.overridden]
        is_waiting = now_s < self._policy_waits_until_s and "policy" not in (*live, *self.overridden)
        for source in [*live, "policy"][1:] if is_waiting else live[1:]:
            self.overridden.add(source)
            self.interventions.note(now_s, "override", f"{live[0]} overrode {source}")
        source = live[0] if live else ""
        target = self._tracks[source].target(now_s) if live else None
        if not self.hears_arm(now_s):
            self.holding_because = "joint states are stale"
        elif target is None:
            self.holding_because = f"the {engaged} wish went stale" if engaged else ""
        elif source != engaged and np.abs(measured - target)[:-1].max() > ENGAGE_RAD:
            self.holding_because = f"the {source} wish must first come within {ENGAGE_RAD} rad of the arm"
        elif source == "program" and self._programs_need_button and now_s - self._button_s > STALE_S:
            self.holding_because = NEEDS_BUTTON
        else:
            if source != engaged:
                self._pickup = GripPickup(self.opening_m or 0.0)
            self.source = source
            return target
        return None

    def _grip_error_m(self) -> float:
        return (
            math.inf if self._measured is None or self.opening_m is None else abs(self._measured[-1] - self.opening_m)
        )

    def _someone_moved_the_gripper(self) -> bool:
        return self._grip_error_m() > self._grip_error_at_stop_m + _MOVED_GRIPPER_M
