"""robostage calibration"""

from pathlib import Path
from typing import Literal

from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.rig.board import load_board
from robostage.rig.calibration import check_fit, check_writable, read_calibration, save_over
from robostage.rig.schema import Rig
from robostage.takes import calibrations
from robostage.takes.catalogue import Selection, chosen_takes
from robostage.takes.take import Take

Paper = Literal["a4", "a3", "a2", "a1", "a0", "letter", "tabloid"]


def board(file: str, /, out: Path = Path("board.pdf"), paper: Paper | None = None) -> None:
    """Write a board as a PDF, at its true size.

    Args:
        file: The board's file, or `table` or `carried`.
        out: The PDF to write.
        paper: Without it, the smallest A sheet that holds the board.
    """
    from robostage.calibration.printing import write_pdf

    if out.suffix.lower() != ".pdf":
        terminal.bad_usage("calibration", "--out ends in .pdf")
    sheet = write_pdf(load_board(file), out, paper)
    print(f"wrote {out}. Print it on {sheet} at 100%, not fitted to the page. Mount it flat, and measure its squares")


def check(
    paths: tuple[Path, ...],
    /,
    first: int | None = None,
    last: int | None = None,
    out: Path | None = None,
    json: bool = False,
) -> None:
    """Name each camera that was bumped, zoomed or swapped since its take's calibration, and place it again.

    Args:
        paths: Takes, or folders of them.
        first: The number of the first take to check.
        last: The number of the last.
        out: Write the last take's calibration here, with those cameras placed again, for the rig to use.
        json: Print JSON and nothing else.
    """
    takes = _takes(paths, first, last)
    if out:
        check_writable(out)
    changed, failed = _check(takes, json)
    if out and takes[-1] not in failed:
        save_over(takes[-1].calibration(), out)
        terminal.print_lines([] if json else [f"wrote {out}"])
    if changed or failed:
        raise RefusedError(
            f"of {len(takes)} take(s), {changed} have a camera that changed, and {len(failed)} could not be checked"
        )


def apply(
    file: Path, paths: tuple[Path, ...], /, first: int | None = None, last: int | None = None, json: bool = False
) -> None:
    """Give earlier takes a corrected calibration, and check their cameras against it. They keep their old ones too.

    Args:
        file: The calibration.
        paths: Takes, or folders of them.
        first: The number of the first take to give it to.
        last: The number of the last.
        json: Print JSON and nothing else.
    """
    calibration, takes = read_calibration(file), _takes(paths, first, last)
    for take in takes:
        try:
            if (record := take.record()).status == "recording":
                raise RefusedError("it is still being recorded")
            check_fit(calibration, Rig.model_validate(record.rig).all_cameras)
            before = take.calibration()
            if (
                before.anchored
                and not calibration.anchored
                and any(c.measured and c.link_from_camera for c in before.cameras.values())
            ):
                fix = "Calibrate with it as --lenses, and apply that"
                raise RefusedError(f"its poses are measured in the arm's frame, and {file} has none such. {fix}")
        except RefusedError as error:
            raise RefusedError(f"{take.path}: {error}. No take was changed") from error
    for take in takes:
        before = take.calibration()
        calibrations.add(take.path, calibration.filled_from(before))
    if calibration.references:
        _check(takes, json)
    elif json:
        terminal.print_json([{"take": str(take.path), "cameras": {}} for take in takes])
    terminal.print_lines([] if json else [f"applied {file} to {len(takes)} take(s)"])


def _takes(paths: tuple[Path, ...], first: int | None, last: int | None) -> list[Take]:
    chosen, problems = chosen_takes(paths, Selection(first=first, last=last))
    if problems or not chosen:
        raise RefusedError(
            "\n".join(problems)
            or "there is no such take. Give takes or their folder, and numbers that `robostage takes` lists"
        )
    return [Take(Path(take["path"])) for take in chosen]


def _check(takes: list[Take], json: bool) -> tuple[int, list[Take]]:
    """How many have a camera that changed, and those that can't be checked. One of those stops no other."""
    from robostage.calibration.drift import check_take

    rows: list[dict[str, object]] = []
    changed, failed = 0, []
    for take in takes:
        try:
            drift = check_take(take)
        except (RefusedError, OSError) as error:
            rows.append({"take": str(take.path), "cameras": {}, "problem": str(error)})
            failed.append(take)
            terminal.print_lines([] if json else [str(error)])
            continue
        changed += bool(drift.changed)
        cameras = {name: each.model_dump(exclude={"reference"}) for name, each in drift.cameras.items()}
        rows.append({"take": str(take.path), "cameras": cameras, "problem": None})
        others = [f"  {name} {each.message}" for name, each in drift.cameras.items() if each.state != "steady"]
        steady = f"{take.path.name}: {len(cameras) - len(others)} of {len(cameras)} cameras are as calibrated"
        terminal.print_lines([] if json else [steady, *others])
    if json:
        terminal.print_json(rows)
    return changed, failed


def export(source: Path, /, format: Literal["ros", "colmap"], out: Path) -> None:  # noqa: A002
    """Write a calibration for other tools.

    Args:
        source: A calibration file, or a take.
        format: `ros` is a camera_info YAML for each camera, and `colmap` a text model.
        out: A folder that is new or empty.
    """
    from robostage.calibration import colmap, ros_yaml

    calibration = Take(source).calibration() if source.is_dir() else read_calibration(source)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise RefusedError(f"{out} is not an empty folder, and nothing is written over")
    (ros_yaml.write_infos if format == "ros" else colmap.write_model)(calibration, out)
    left = [name for name, camera in calibration.cameras.items() if format == "colmap" and not camera.world_from_camera]
    terminal.print_lines([f"wrote {out}" + f", without {', '.join(left)}: no fixed pose" * bool(left)])


def import_(source: Path, /, out: Path = Path("calibration.json"), anchored: bool = False) -> None:
    """Make a calibration file from another tool's.

    Args:
        source: A COLMAP model's folder, or a ROS camera_info YAML, or a folder of those.
        out: The calibration file to write.
        anchored: Vouch that the model is in metres and in the frame of the arm's base, so that it may give keep-outs.
    """
    from robostage.calibration import exchange, summary

    check_writable(out)
    calibration = exchange.read_any(source)
    if anchored and not calibration.has_poses:
        raise RefusedError(f"{source} has only lenses, so there are no poses to anchor")
    save_over(calibration := calibration.model_copy(update={"anchored": anchored or calibration.anchored}), out)
    terminal.print_lines([summary.headline(calibration), f"wrote {out}"])


def main(arguments: list[str]) -> None:
    terminal.run_verbs("calibration", [board, check, apply, export, import_], arguments)
