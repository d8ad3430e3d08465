"""robostage hands"""

import contextlib
import functools
import shutil
import sys
from pathlib import Path
from typing import Any, Literal

from robostage import extras
from robostage.cli import terminal
from robostage.cli.simulate import check_counts
from robostage.cli.takes import print_takes
from robostage.errors import RefusedError
from robostage.hands import conversion
from robostage.hands.agent import Agent
from robostage.hands.conversion import Options
from robostage.hands.masks import Masker, hand_mask
from robostage.hands.schooling import Schooling
from robostage.jobs import workers as pool
from robostage.policy.tally import tally
from robostage.rig.schema import TaskName
from robostage.takes.catalogue import Selection, Summary, chosen_takes
from robostage.takes.store import Store
from robostage.takes.take import MAX_TEXT, Take


@functools.cache
def _masker(masks: str) -> Masker:
    if masks == "fast":
        return hand_mask
    from robostage.hands.sam import MODEL, Sam

    return Sam(MODEL if masks == "sam" else masks)


def _convert(store: Store, options: Options, masks: str, source: Path) -> Summary:
    return conversion.convert(source, store, options, masker=_masker(masks)).summary()


def _is_marked(path: Path) -> bool:
    return any((path / name).exists() for name in conversion.MARKS)


def _sources(path: Path) -> list[Path]:
    """A folder that is no recording stands for those in it."""
    if not path.is_dir() or _is_marked(path):
        return [path]
    inside = (each for each in sorted(path.iterdir()) if not each.name.startswith("."))
    found = [each for each in inside if each.suffix.lower() in (".r3d", ".zip") or _is_marked(each)]
    return [each for each in found if not (Take(each).record_path.exists() and Take(each).labels().discarded)]


def convert(
    recordings: tuple[Path, ...],
    /,
    out: Path,
    options: terminal.Flat[Options] = Options(),  # noqa: B008
    masks: str = "fast",
    workers: int | None = None,
    json: bool = False,
) -> None:
    """Make ordinary takes of the arm from recordings of a bare hand. It needs no ROS.

    Args:
        recordings: Takes, Record3D's .r3d files, Stray Scanner's folders or zips, or folders of these.
        out: The folder to add the takes to.
        masks: Of the hand: fast, sam for Segment Anything 2, or the name or folder of another model of that kind.
        workers: How many of this machine's cores to use. Without it, all.
        json: Print the takes and the refusals as JSON, and nothing else.
    """
    if not recordings or not 1 <= (workers or 1) <= 1024 or len(options.task or "") > MAX_TEXT:
        terminal.bad_usage(
            "hands", f"give a recording, --workers from 1 to 1024, and a --task of up to {MAX_TEXT} characters"
        )
    if options.frames and not 0 <= options.frames[0] < options.frames[1]:
        terminal.bad_usage("hands", "--frames is a first from 0, and a later last")
    if options.board and options.base_at:
        terminal.bad_usage("hands", "place the arm by --board or by --base-at, and not both")
    extras.require("hands")
    if not (sources := [each for path in recordings for each in _sources(path.expanduser())]):
        raise RefusedError(f"{recordings[0]} holds no recording")
    conversion.check(options)
    store, made, refused = Store(out), list[Summary](), list[dict[str, str]]()
    with store.claim(), contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, store.path / conversion.UNFINISHED, ignore_errors=True)
        if done := len(sources) - len(sources := conversion.lacking(sources, store, options)):
            print(f"{done} recording(s) are in {out} already", file=sys.stderr)
        for source, result in pool.each(functools.partial(_convert, store, options, masks), sources, workers):
            if isinstance(result, RefusedError):
                refused.append({"path": str(source), "problem": str(result).removeprefix(str(source)).lstrip(": ")})
            else:
                made.append(result | {"source": str(source)})
            said = refused[-1]["problem"] if isinstance(result, RefusedError) else f"is {result['id']}"
            print(terminal.plain(f"{len(made) + len(refused)}/{len(sources)} {source.name}: {said}"), file=sys.stderr)
    made.sort(key=lambda each: each["id"])
    if json:
        terminal.print_json({"takes": made, "refused": refused})
    elif made:
        print_takes(made)
    if refused:
        raise RefusedError(f"{len(refused)} of {len(sources)} recording(s) were refused")


def simulate(
    task: TaskName,
    /,
    takes: int = 5,
    out: Path = Path("hand_takes"),
    rig: str = "sim_hands",
    seed: int = 0,
    workers: int | None = None,
) -> None:
    """Add takes to a folder in which the twin's person does a task with a bare hand.

    Args:
        task: Press, push and pick_up are made for a hand.
        takes: How many.
        out: The folder to add them to.
        rig: A rig whose devices are the twin's.
        seed: The start of a folder's first take. Each later number adds one.
        workers: How many of this machine's cores to use. Without it, all.
    """
    from robostage.twin.demonstrations import Demonstrations

    check_counts("hands", takes, seed, workers)
    summaries = Demonstrations(task, takes, out, rig, seed, bare_hand=True).add(workers)
    print(f"{takes} take(s) in {out}, {sum(each['label'] == 'success' for each in summaries)} of them successes")


def train(
    folders: tuple[Path, ...],
    /,
    out: Path,
    schooling: terminal.Flat[Schooling] = Schooling(),  # noqa: B008
    selection: terminal.Flat[Selection] = Selection(),  # noqa: B008
    device: Literal["auto", "cpu", "cuda"] = "auto",
    restart: bool = False,
    json: bool = False,
) -> None:
    """Train a voxel agent on the key poses of takes with depth, and write it as one ONNX file. It resumes.

    Args:
        folders: Folders of takes, from a hand or from a robot.
        out: The file to write. Its checkpoint and loss curves go in a folder beside it.
        device: Auto is a GPU if torch finds one.
        restart: Pass over any checkpoint.
        json: Print JSON and nothing else.
    """
    if why := schooling.problem() or "give a folder of takes, and an --out that ends in .onnx" * (
        not folders or out.suffix.lower() != ".onnx"
    ):
        terminal.bad_usage("hands", why)
    extras.require("train")
    from robostage.hands.agent_training import train_agent

    if made := train_agent(folders, selection, out.expanduser(), schooling, device, restart):
        terminal.print_json(made) if json else print(
            f"Wrote {out}, from {made['key_poses']} key poses of {made['takes']} takes"
        )


def evaluate(
    agent: Path,
    /,
    task: TaskName | None = None,
    trials: int = 20,
    rig: str = "sim_hands",
    seed: int = 0,
    workers: int | None = None,
    json: bool = False,
) -> None:
    """Run a voxel agent's trials on the twin, through the planner and the safety filter.

    Args:
        agent: Its ONNX file.
        task: Without it, the one that it learned.
        trials: How many, each from a start that no demonstration has.
        rig: A rig whose devices are the twin's.
        seed: Of the first start.
        workers: How many of this machine's cores to use. Without it, all.
        json: Print JSON and nothing else.
    """
    from robostage.hands.trials import Attempt, attempt_all
    from robostage.twin.evaluation import task_for

    check_counts("hands", trials, seed, workers)
    tasks = Agent(agent, "cpu").card.tasks
    attempts = [Attempt(str(agent), rig, task or task_for(tasks), seed + number) for number in range(trials)]
    _tell(tally(attempt_all(attempts, workers)), json)


def replay(folder: Path, /, workers: int | None = None, json: bool = False) -> None:
    """Have the twin's arm repeat takes that were made from its person's, and say how many do their task.

    Args:
        folder: A folder of takes, or one take.
        workers: How many of this machine's cores to use. Without it, all.
        json: Print JSON and nothing else.
    """
    from robostage.hands.trials import replay_all

    check_counts("hands", 1, 0, workers)
    if not (takes := [Path(each["path"]) for each in chosen_takes([folder], Selection())[0]]):
        raise RefusedError(f"{folder} holds no take")
    _tell(tally(replay_all(takes, workers)), json)


def _tell(result: dict[str, Any], json: bool) -> None:
    low, high = result["interval"]
    said = f"{result['success_rate']:.0%} of {result['trials']} succeeded (95% interval {low:.0%} to {high:.0%})"
    terminal.print_json(result) if json else print(said)


def main(arguments: list[str]) -> None:
    terminal.run_verbs("hands", [convert, simulate, replay, train, evaluate], arguments)
