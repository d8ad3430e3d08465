"""robostage doctor"""

import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from robostage import extras
from robostage.cli import terminal
from robostage.cli.checkup import cameras
from robostage.cli.checkup.check import AdviceError, Check
from robostage.cli.checkup.draft import draft_rig
from robostage.errors import RefusedError
from robostage.jobs import priority
from robostage.nodes.isolation import current_domain
from robostage.rig.hosts import TOKEN_FILE
from robostage.rig.loader import Lab, load_lab
from robostage.takes import disk


def doctor(
    rig: str = "sim",
    out: Path = Path("takes"),
    draft: Path | None = None,
    hosts: tuple[str, ...] = (),
    token_file: Path = Path(TOKEN_FILE),
    json: bool = False,
) -> None:
    """Check a rig's file, devices, calibration and disk, and say how to fix each finding. Nothing is moved.

    Args:
        rig: sim, sim86, emulated, or the path of a rig file.
        out: The folder that takes will be saved in.
        draft: In place of checking, write this new rig file from the cameras on this machine and on --hosts.
        hosts: For --draft, each camera host's ADDRESS or ADDRESS:PORT.
        token_file: For --draft, the file with those hosts' token.
        json: Print JSON and nothing else.
    """
    if draft:
        notes = draft_rig(draft, " ".join(hosts).replace(",", " ").split(), token_file.expanduser().absolute())
        if json:
            terminal.print_json({"path": str(draft), "notes": notes})
        else:
            print(f"Wrote {draft}:", *notes, "Fill it in, then check it with --rig", sep="\n")
        return
    if hosts:
        terminal.bad_usage("doctor", "--hosts goes with --draft. A rig's own hosts are checked with --rig")
    results = []
    for name, check in _checks(load_lab(rig), out.absolute()):
        try:
            results.append({"check": name, "level": "ok", "message": check()})
        except RefusedError as error:
            level = "advice" if isinstance(error, AdviceError) else "fix"
            results.append({"check": name, "level": level, "message": str(error)})
    if json:
        terminal.print_json(results)
    else:
        terminal.print_table(["check", "level", "finding"], [list(result.values()) for result in results])
    if failed := [result["check"] for result in results if result["level"] == "fix"]:
        raise RefusedError(f"to fix: {', '.join(failed)}")


def _checks(lab: Lab, out: Path) -> Iterator[Check]:
    rig = lab.rig
    yield "rig", lambda: f"{len(rig.live_cameras)} live cameras and {len(rig.dslrs)} DSLRs, in {lab.path}"
    yield "ros", partial(_installed, "ros")
    yield "home", partial(_home, lab)
    if rig.arm.driver == "xarm":
        yield "arm", partial(_arm, lab)
        yield "priority", _priority
    if rig.controller.serial or not rig.simulated:
        yield "controller", partial(_controller, lab)
    if any(camera.simulated for camera in rig.all_cameras):
        yield "drawing", partial(_drawing, lab)
    if not rig.simulated:
        yield "arm calibration", partial(_kinematics, lab)
    if not rig.simulated or lab.measured:
        yield "camera calibration", partial(_camera_poses, lab)
    yield from cameras.checks(lab, out)
    yield "disk", partial(_disk, lab, out)


def _installed(extra: str) -> str:
    extras.require(extra)
    return "installed"


def _home(lab: Lab) -> str:
    from robostage.control.planner import Planner

    Planner(lab).check_home()
    return "clear of the fence, the keep-outs and the arm itself"


def _arm(lab: Lab) -> str:
    from robostage.devices.xarm_connection import examine
    from robostage.devices.xarm_link import LinkError

    if (address := lab.rig.arm.box_address(current_domain())) is None:
        raise RefusedError("the rig has no arm.address. Add the IPv4 address on the control box's label")
    try:
        return examine(lab, address)
    except LinkError as error:
        if not error.lost:
            raise
        if lab.rig.arm.emulated:
            raise AdviceError("the emulator is not running. Launching `capture` with this rig starts it") from error
        fix = "Check its power and cable, and that this machine has an address on its network"
        raise RefusedError(f"{error}. {fix}") from error


def _priority() -> str:
    if not priority.may_run_in_real_time():
        fix = "Add the line `USER - rtprio 10` to /etc/security/limits.conf, and log in again"
        raise AdviceError(f"the control loop can't have real-time priority, so other programs can delay it. {fix}")
    return "the control loop may run in real time"


def _controller(lab: Lab) -> str:
    from robostage.devices.vive import SteamVr

    try:
        with contextlib.closing(SteamVr()) as vr:
            vr.find(lab.rig.controller.serial)
    except RefusedError as error:
        if lab.rig.controller.serial:
            raise
        raise AdviceError(f"teleop:=vive won't work: {error}") from error
    return f"{lab.rig.controller.serial} is connected"


def _kinematics(lab: Lab) -> str:
    if lab.rig.arm.kinematics is None:
        raise AdviceError(
            "the URDF's nominal joint origins are in use. For an arm built after August 2023, run the vendor's "
            "gen_kinematics_params.py, and name its file in arm.kinematics"
        )
    return f"loaded from {lab.rig.arm.kinematics}"


def _camera_poses(lab: Lab) -> str:
    if unplaced := [camera.name for camera in lab.rig.cameras if lab.mount(camera) is None]:
        fix = "Calibrate them, or give each a position_m and a look_at_m, or keep the fence clear of it"
        raise AdviceError(f"the safety filter can't avoid {', '.join(unplaced)}. {fix}")
    if lab.measured is None:
        return "each camera has a pose, as declared in the rig"
    if not lab.measured.anchored:
        raise AdviceError(f"{lab.rig.calibration} is unanchored, so only its lenses are used. Calibrate by hand-eye")
    if guessed := [camera.name for camera in lab.rig.all_cameras if camera.name not in lab.measured.cameras]:
        raise AdviceError(f"{lab.rig.calibration} lacks {', '.join(guessed)}, whose poses are only as declared")
    return f"each camera is in {lab.rig.calibration}"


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
