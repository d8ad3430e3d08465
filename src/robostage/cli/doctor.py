"""robostage doctor"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from robostage import extras
from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.rig.loader import Lab, load_lab
from robostage.takes import disk

_EXTRA_OF_DRIVER = {"xarm": "xarm", "realsense": "realsense", "canon": "canon", "relay": "relay"}


def doctor(rig: str = "sim", out: Path = Path("takes"), json: bool = False) -> None:
    """Check a rig file, and what this machine needs to run it. No device is contacted.

    Args:
        rig: sim, sim86, or the path of a rig file.
        out: The folder that takes will be saved in.
        json: Print JSON and nothing else.
    """
    results = []
    for name, check in _checks(load_lab(rig), out):
        try:
            results.append((name, True, check() or "ok"))
        except RefusedError as error:
            results.append((name, False, str(error)))
    if json:
        terminal.print_json([{"check": name, "ok": ok, "message": message} for name, ok, message in results])
    else:
        terminal.print_table(["check", "", ""], [(name, "ok" if ok else "FIX", text) for name, ok, text in results])
    if failed := [name for name, ok, _ in results if not ok]:
        raise RefusedError(f"to fix: {', '.join(failed)}")


def _checks(lab: Lab, out: Path) -> Iterator[tuple[str, Callable[[], str | None]]]:
    rig = lab.rig
    yield "rig", lambda: f"{len(rig.live_cameras)} live cameras and {len(rig.dslrs)} DSLRs, in {lab.path}"
    yield "ros", partial(_installed, "ros")
    drivers = {rig.arm.driver, *(camera.driver for camera in rig.cameras), *([rig.light.driver] if rig.light else [])}
    for driver in sorted(drivers & _EXTRA_OF_DRIVER.keys()):
        yield driver, partial(_installed, _EXTRA_OF_DRIVER[driver])
    if rig.simulated and rig.all_cameras:
        yield "drawing", partial(_drawing, lab)
    yield "disk", partial(_disk, lab, out.absolute())


def _installed(extra: str) -> str:
    extras.require(extra)
    return "installed"


def _drawing(lab: Lab) -> str:
    from robostage.twin.renderer import Renderer

    Renderer(lab, lab.rig.all_cameras)
    return "EGL works"


def _disk(lab: Lab, out: Path) -> str:
    folder = next(folder for folder in (out, *out.parents) if folder.exists())
    if problem := disk.shortage(lab.rig, folder):
        raise RefusedError(problem)
    return f"room for about {disk.seconds_left(lab.rig, folder) / 60:.0f} minutes of takes in {out}"


def main(arguments: list[str]) -> None:
    terminal.run("doctor", doctor, arguments)
