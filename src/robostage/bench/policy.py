"""The shipped policy: its success, alone and through the graph, and the speed of its inference and of its loader."""

from collections.abc import Iterator
from pathlib import Path

from robostage import extras
from robostage.bench.row import Row
from robostage.nodes import twin_link
from robostage.nodes.twin_session import private_graph
from robostage.policy.runtime import find_policy
from robostage.policy.tally import tally
from robostage.twin.evaluation import run_all
from robostage.twin.trials import Trial

_STARTS, _GRAPH_STARTS, _DELAYED_STARTS = 50, 20, 10
_FIRST_START = 1000  # past those on which the recipe was chosen


def measure(scratch: Path) -> Iterator[Row]:
    extras.require("train")
    from robostage.bench import policy_speed

    yield from success()
    yield from graph_success(scratch)
    yield from policy_speed.measure(scratch)


def success() -> Iterator[Row]:
    def trials(count: int, delay_s: float) -> list[Trial]:
        return [
            Trial(str(find_policy("pick_place")), "sim", "pick_place", seed, delay_s=delay_s)
            for seed in range(_FIRST_START, _FIRST_START + count)
        ]

    outcomes = run_all(trials(_STARTS, 0.0))
    low, high = (result := tally(each.stage for each in outcomes))["interval"]
    yield Row(
        "policy.success",
        result["success_rate"],
        "share",
        f"the shipped policy on {_STARTS} new starts (95% interval {low:.2f} to {high:.2f})",
    )
    usual = max(each.peak_acceleration_rad_s2 for each in outcomes)
    for delay_ms in 300, 800:
        late = run_all(trials(_DELAYED_STARTS, delay_ms / 1000))
        held = sum(each.held_s for each in late) / sum(each.duration_s for each in late)
        how = (
            f"the commands' peak over tenths of a second, with {delay_ms} ms added to each inference, against "
            f"{usual:.1f} with none. "
            f"{sum(each.stage == 'place' for each in late)} of {_DELAYED_STARTS} succeeded, and the arm held "
            f"for {held:.0%} of the time"
        )
        yield Row(
            f"policy.acceleration_{delay_ms}_ms", max(each.peak_acceleration_rad_s2 for each in late), "rad/s2", how
        )


def graph_success(scratch: Path) -> Iterator[Row]:
    with private_graph(
        "deploy", {"out": scratch / "rollouts", "delay_s": 0.1, "console": "false", "seed": 2 * 10**9}
    ) as graph:
        referee = graph.client.status(twin_link.REFEREE_STATUS)
        graph.client.wait(
            lambda: referee["trials"] == str(_GRAPH_STARTS) or referee["repeats"] == "false", 40 * _GRAPH_STARTS
        )
        if referee["trials"] != str(_GRAPH_STARTS):
            raise graph.failure("the rollouts ended early")
        how = f"{_GRAPH_STARTS} other starts in a row through `launch deploy`, with 100 ms added to each inference"
        yield Row("policy.graph_success", int(referee["successes"]) / _GRAPH_STARTS, "share", how)
