"""Control: the filter's limits and speed on injected time, then its delays through the real graph."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from robostage import extras
from robostage.bench.row import Row
from robostage.control.safety import RATE_HZ, SafetyFilter
from robostage.control.teleop import Teleop
from robostage.control.wishes import Wish
from robostage.geometry import poses
from robostage.messages.motion import Buttons
from robostage.rig.loader import Lab, load_lab
from robostage.twin.judge import Judge
from robostage.twin.world import World

_STEPS, _RUNS = 1_000_000, 20
_CLUTCHES = 100
_JITTER_M, _JITTER_RAD = 0.0002, 0.001


def measure(scratch: Path) -> Iterator[Row]:
    extras.require("bench")
    from robostage.bench import control_delays, control_speed, hostile

    (scratch / "crowded.yaml").write_text(hostile.CROWDED_RIG)
    labs = [load_lab("sim"), load_lab(scratch / "crowded.yaml")]
    breaches: Counter[str] = Counter()
    interventions = 0
    for seed in range(_RUNS):
        times_s, path, safety = hostile.run_hostile(labs[seed % 2], seed, _STEPS // _RUNS)
        breaches += Judge(labs[seed % 2]).breaches(times_s, path)
        interventions += safety.interventions.counts["boundary"]
    yield Row(
        "control.violations",
        breaches.total(),
        "steps",
        f"of {_STEPS:,} with hostile wishes, on sim and a crowded rig at top speed, judged by MuJoCo's collisions and "
        f"by differences of the path. The arm met a boundary {interventions:,} times"
        + "".join(f". {kind}: {count}" for kind, count in breaches.items()),
    )
    yield from control_speed.measure(*labs)
    yield Row(
        "control.reclutch_drift_mm",
        1000 * reclutch_drift_m(labs[0]),
        "mm",
        f"of the twin's tool after {_CLUTCHES} clutches, with its weight uncompensated, and a controller that is still "
        f"but for {1000 * _JITTER_M:g} mm and {1000 * _JITTER_RAD:g} mrad of noise",
    )
    yield from control_delays.measure(scratch)


def reclutch_drift_m(lab: Lab) -> float:
    world, teleop, safety, random = World(lab), Teleop(lab), SafetyFilter(lab), np.random.default_rng(0)
    world.model.body_gravcomp[:] = 0
    world.advance(1.0)
    safety.resume(0.0)
    before_m = np.zeros(3)
    for step in range((_CLUTCHES + 1) * 100):
        now_s, clutch = step / RATE_HZ, step > 100 and 20 <= step % 100 < 70
        if step == 100:
            before_m = world.truth.world_from_tool[:3, 3]
        safety.on_joints(now_s, world.arm_state().position)
        teleop.on_buttons(now_s, Buttons(clutch=clutch))
        hand = poses.pose(random.normal(0, _JITTER_M, 3), poses.rotation_from_rpy(*random.normal(0, _JITTER_RAD, 3)))
        if (wish := teleop.on_pose(now_s, hand)) is not None:
            safety.on_wish(now_s, "teleop", Wish(0.0, lab.robot.joint_names, [0.0], [wish]))
        assert teleop.engaged == clutch
        world.target = np.asarray(safety.step(now_s))
        teleop.on_command(now_s, world.target)
        world.advance(1 / RATE_HZ)
    return float(np.linalg.norm(world.truth.world_from_tool[:3, 3] - before_m))
