"""robostage score"""

import functools
import math
from pathlib import Path

from robostage.cli import terminal
from robostage.splats import league, pairing, scoring


def score(
    renders: Path,
    truth: Path,
    /,
    fps: float = 30.0,
    views: int | None = None,
    table: Path | None = None,
    method: str = "",
    scene: str = "",
    train_s: float | None = None,
    json: bool = False,
) -> None:
    """Score novel views: PSNR, SSIM, and PSNR on moving pixels, each as a mean over the pictures.

    Args:
        renders: A folder of pictures or movies, from any method.
        truth: A folder with the true ones under the same names, or a 3D export, of which the held-out views count.
        fps: Of the pictures, unless an export says.
        views: How many cameras the pictures are of, if they are numbered straight through.
        table: A folder to add this score to, with --method and --scene. Its tables are written again.
        method: Its name in the tables.
        scene: And the clip's.
        train_s: How long the method was trained, for the table of training times.
        json: Print JSON and nothing else.
    """
    if not (0 < fps <= 1000 and 0 <= (train_s or 0) < math.inf and (views is None or views > 0)):
        terminal.bad_usage("score", "--fps is above 0 and up to 1,000, --views 1 or more, and --train-s is 0 or more")
    if len({bool(table), bool(method := method.strip()), bool(scene := scene.strip())}) > 1:
        terminal.bad_usage("score", "--table, --method and --scene go together")
    grouping = functools.partial(pairing.by_camera, views=views) if views else None
    result = scoring.score(renders.expanduser(), truth.expanduser(), fps, grouping)
    entry = league.Entry(method=method, scene=scene, train_s=train_s, **result)
    tables = league.enter(table.expanduser(), entry) if table else {}
    if json:
        terminal.print_json(result)
        return
    moving = (
        "no moving pixels were told" if entry.moving_psnr is None else f"{entry.moving_psnr:.2f} dB on moving pixels"
    )
    print(f"PSNR {entry.psnr:.2f} dB, SSIM {entry.ssim:.4f}, and {moving}")
    print(f"{result['images']} pictures: {result['views']} view(s) for {entry.clip_s:g} s. The paper has 5 for 5 s")
    for head, *rows in (rows for rows in tables.values() if len(rows[0]) > 1):
        print()
        terminal.print_table(head, rows)


def main(arguments: list[str]) -> None:
    terminal.run("score", score, arguments)
