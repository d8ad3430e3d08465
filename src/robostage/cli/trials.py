"""robostage trials"""

import contextlib
import os
import select
import sys
import termios
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from robostage.cli import terminal
from robostage.cli.arm import run_move
from robostage.cli.graph import connect
from robostage.errors import RefusedError
from robostage.geometry.arrays import Pixels
from robostage.messages import images, topics
from robostage.messages import types as msg
from robostage.policy.blind_trials import BlindTrials
from robostage.policy.runtime import Policy
from robostage.rig.urdf import WORLD
from robostage.takes.take import Take

if TYPE_CHECKING:
    from robostage.nodes.client import Client
    from robostage.nodes.peers import Status

_SCORES = {"s": "place", "g": "grasp", "m": "miss", "r": ""}
_SCORES |= {word: _SCORES[word[0]] for word in ("success", "grasp", "miss", "redo")}
_OVERLAY = topics.CameraTopics("start_scene")


def trials(
    policies: tuple[str, ...],
    /,
    out: Path,
    rounds: int = 15,
    camera: str | None = None,
    longest_s: float = 60.0,
    network: bool = False,
    json: bool = False,
) -> None:
    """Compare policies on the running `launch deploy` graph, in interleaved, blinded trials that you score.

    Args:
        policies: ONNX files, or names of shipped policies.
        out: The folder for the scores, and results.csv and results.tex. A run that was stopped carries on.
        rounds: How many start scenes. Each policy meets each once.
        camera: Whose picture of the start scene is laid over the present. Without it, a policy's first fixed view.
        longest_s: After which a policy is stopped.
        network: Look for the graph beyond this machine.
        json: Print the results as JSON, and nothing else.
    """
    if not (1 <= len(policies) <= 100 and 1 <= rounds <= 10_000 and 0 < longest_s <= 3600):
        terminal.bad_usage("trials", "give 1 to 100 policies, --rounds from 1 to 10,000, and --longest-s up to 3600")
    loaded = [Policy(name, "cpu") for name in policies]
    session = BlindTrials(out, [each.path.absolute() for each in loaded], rounds)
    views = sorted(loaded[0].card.views, key=lambda view: bool(view.calibration and view.calibration.link != WORLD))
    if session.done < session.total:
        with connect(network) as client:
            _run(client, session, [each.path.absolute() for each in loaded], camera or views[0].name, longest_s)
    heading, *rows = session.write_results()
    if json:
        terminal.print_json(
            [{heading[0]: row[0]} | dict(zip(heading[1:], map(float, row[1:]), strict=True)) for row in rows]
        )
    else:
        terminal.print_table(heading, rows)


def _run(client: "Client", session: BlindTrials, policies: list[Path], camera: str, longest_s: float) -> None:
    policy, safety = client.status(topics.POLICY_STATUS), client.status(topics.SAFETY_STATUS)
    latest = deque[msg.CompressedImage](maxlen=1)
    client.subscribe(topics.CameraTopics(camera).jpeg, latest.append, topics.NEWEST._replace(depth=1))
    if not client.wait(lambda: policy["device"] and latest and client.take["state"] and safety["state"], 10):
        raise RefusedError(
            f"no pictures come from {camera}"
            if policy["device"]
            else "no policy node is running. Start `robostage launch deploy repeat:=false`"
        )
    if client.take["state"] != "idle" or policy["running"] == "true":
        raise RefusedError("a take or a rollout is running. End it, or on the twin launch with repeat:=false")
    for path in policies:  # so that one which doesn't fit is refused before anything moves
        client.set_parameters("policy", policy=str(path))
    while session.done < session.total:
        _say(f"\nTrial {session.done + 1} of {session.total}")
        _resume(client, safety)
        run_move(client, "/planner/ready")
        if session.scene_path.exists():
            with _overlay(client, np.asarray(cv2.imread(str(session.scene_path)), np.uint8)[..., ::-1], latest):
                _ask(client, "Put the objects back as the console's camera start_scene shows them, and press Enter")
        else:
            _ask(client, "Set up a new start scene, step back, and press Enter")
            cv2.imwrite(str(session.scene_path), images.rgb_of(latest[0])[..., ::-1])
        _resume(client, safety)  # many stop the arm before they reach in
        take, is_valid = _roll_out(client, policy, session, longest_s)
        answer = "" if is_valid else "r"
        if not is_valid:
            _say("The policy did not start, or its node restarted, so this trial is redone")
            _say(f"Its node says: {policy.health.message}")
        while answer not in _SCORES:
            answer = _ask(client, "Was that a success, a grasp only or a miss, or shall it be redone? [s/g/m/r]")
        if take.record_path.exists():
            label = "success" if _SCORES[answer] == "place" else "failure"
            take.relabel(**({"label": label} if _SCORES[answer] else {"discarded": True}))
        if _SCORES[answer]:
            session.score(_SCORES[answer], take.path.name)


def _resume(client: "Client", safety: "Status") -> None:
    while safety["state"] == "stopped" or "policy" in safety["overridden"]:
        _ask(client, "The arm is stopped or was taken over. Press Enter to resume it")
        client.call("/safety/resume")
        client.wait(lambda: safety["state"] != "stopped" and not safety["overridden"], 2)


def _roll_out(client: "Client", policy: "Status", session: BlindTrials, longest_s: float) -> tuple[Take, bool]:
    """Also whether the policy that is due, and no other, drove it."""
    client.set_parameters("policy", policy=str(session.policy))
    client.wait(lambda: policy["digest"] == session.digest and not policy["waiting"], 5)
    if is_unnamed := not client.take["operator"]:  # or the policy's node would put its digest there, for all to see
        client.set_parameters("director", operator="blind trial")
        client.wait(lambda: client.take["operator"], 2)
    due = session.digest, str(int(policy["rollouts"]) + 1)
    take = Take(Path(client.call("/take/start")))

    def is_due() -> bool:
        return (policy["digest"], policy["rollouts"]) == due

    try:
        if client.wait(is_due, 2):
            question = "The policy is driving. Press Enter when it is done"
            _ask(client, question, lambda: client.take["state"] == "idle" or not is_due(), longest_s)
    finally:
        with contextlib.suppress(RefusedError):  # it may have been ended at the console
            client.call("/take/stop")
        if is_unnamed:
            client.set_parameters("director", operator="")
    return take, is_due() and policy.age_s < 1


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _ask(
    client: "Client", question: str, is_over: Callable[[], bool] = lambda: False, timeout_s: float = float("inf")
) -> str:
    """A line, in lower case. What was typed before the question is no answer to it, and mustn't start a rollout."""
    if sys.stdin.isatty():
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    _say(question)
    asked_s, line = time.monotonic(), b""
    while not line.endswith(b"\n"):
        client.wait(lambda: select.select([sys.stdin], [], [], 0)[0], 0.1)
        if select.select([sys.stdin], [], [], 0)[0]:
            if not (byte := os.read(sys.stdin.fileno(), 1)):
                raise RefusedError("the input has ended. The same command carries on")
            line += byte
        elif time.monotonic() - asked_s > timeout_s or (time.monotonic() - asked_s > 1 and is_over()):
            break
    return line.decode(errors="replace").strip().lower()


@contextlib.contextmanager
def _overlay(client: "Client", start: Pixels, latest: deque[msg.CompressedImage]) -> Iterator[None]:
    """What is out of place shows twice."""
    outlet = client.publisher(_OVERLAY.jpeg)

    def show() -> None:
        now = images.rgb_of(latest[0])
        blended = cv2.addWeighted(now, 0.5, cv2.resize(start, now.shape[1::-1]), 0.5, 0)
        outlet.send(images.jpeg_image(latest[0].header, np.asarray(blended, np.uint8)))

    timer = client.every(0.1, show)
    try:
        yield
    finally:
        client.ros.destroy_timer(timer)
        outlet.close()


def main(arguments: list[str]) -> None:
    terminal.run("trials", trials, arguments)
