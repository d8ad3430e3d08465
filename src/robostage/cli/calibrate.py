"""robostage calibrate"""

import sys
from functools import partial
from pathlib import Path

from robostage.calibration import exchange, loose, solve, summary, take_footage
from robostage.calibration.report import check_report, write_report
from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.rig.board import load_board
from robostage.rig.calibration import check_writable, save_over
from robostage.rig.schema import Rig
from robostage.takes.take import Take


def calibrate(
    paths: tuple[Path, ...],
    /,
    board: str | None = None,
    out: Path = Path("calibration.json"),
    lenses: Path | None = None,
    live_views: Path | None = None,
    json: bool = False,
) -> None:
    """Measure each camera's lens and pose, from a static scene, a waved board, or a board that the arm carries.

    Args:
        paths: One take, or videos, or a folder of photos for each camera, or one folder that holds any of those.
        board: The board's file, or `table` or `carried`. A take from `robostage launch calibrate` knows its own.
        out: The calibration file to write. Its report is written beside it.
        lenses: Keep these lenses as they are: a calibration file, ROS camera_info files, or a COLMAP model.
        live_views: A folder with one live-view picture of each DSLR, named after it.
        json: Print JSON and nothing else.
    """
    if not paths:
        terminal.bad_usage("calibrate", "give a take, videos or folders of photos")
    take = Take(paths[0].absolute()) if len(paths) == 1 and Take(paths[0]).record_path.exists() else None
    pattern = load_board(board) if board else Rig.model_validate(take.record().rig).board if take else None
    check_writable(out)
    check_report(report := out.with_name(f"{out.stem}.report.html"))
    footage = take_footage.open_take(take) if take else loose.open_loose(paths)
    if pattern is None:
        terminal.bad_usage("calibrate", "give the board's file with --board")
    if lenses:
        exchange.give_lenses(footage, lenses)
    if live_views:
        footage.live_views = take_footage.read_live_views(live_views)
    set_clocks = (
        partial(take_footage.set_clocks, footage, take) if take else partial(loose.set_clocks_by_flash, footage)
    )
    result = solve.calibrate(footage, pattern, set_clocks, lambda step: json or print(f"{step}...", file=sys.stderr))
    calibration = result.calibration
    previous = save_over(calibration, out)
    write_report(result, report)
    if json:
        terminal.print_json(calibration.brief() | {"report": str(report)})
    else:
        terminal.print_table(summary.COLUMNS, summary.rows_of(calibration), drop_empty=True)
        kept = f", and kept the file that was there as {previous}" if previous else ""
        terminal.print_lines(["", summary.headline(calibration), *calibration.notes, f"wrote {out} and {report}{kept}"])
    if calibration.unplaced:
        reasons = [f"{name}: {why}" for name, why in calibration.unplaced.items()]
        raise RefusedError(
            "\n".join([f"{len(reasons)} camera(s) could not be placed. The rest are calibrated", *reasons])
        )


def main(arguments: list[str]) -> None:
    terminal.run("calibrate", calibrate, arguments)
