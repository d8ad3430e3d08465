"""robostage splats"""

from pathlib import Path

import numpy as np

from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.splats import cutout
from robostage.splats.ply import write_ply
from robostage.splats.sequence import Sequence


def _check_empty(out: Path) -> Path:
    if (out := out.expanduser()).exists() and any(out.iterdir()):
        raise RefusedError(f"{out} holds files already. Name a folder that is new or empty")
    return out


def ply(folder: Path, /, out: Path, frames: tuple[int, ...] = (), json: bool = False) -> None:
    """Write a reconstruction's frames as the PLY files that splat viewers open.

    Args:
        folder: The --out of `robostage reconstruct`.
        out: A folder that is new or empty.
        frames: Their numbers, from 0. Without it, all.
        json: Print JSON and nothing else.
    """
    sequence, out = Sequence(folder.expanduser()), _check_empty(out)
    paths = {row: out / f"{row:06}.ply" for row in frames or range(sequence.done)}
    for row, path in paths.items():
        cloud = sequence.cloud(row)
        out.mkdir(parents=True, exist_ok=True)
        write_ply(path, cloud)
    terminal.print_json(list(map(str, paths.values()))) if json else print(f"Wrote {len(paths)} file(s) to {out}")


def things(folder: Path, /, frame: int = 0, json: bool = False) -> None:
    """List the objects that stand apart from each other and from the arm and its table.

    Args:
        folder: The --out of `robostage reconstruct`.
        frame: Its number, from 0.
        json: Print JSON and nothing else.
    """
    sequence, rows = Sequence(folder.expanduser()), []
    for number, thing in enumerate(cutout.things_of(sequence.cloud(frame), sequence.about), 1):
        low_m, high_m = np.percentile(thing.means_m.astype(float), [1, 99], axis=0)
        rgb = (255 * np.median(thing.rgb, axis=0)).astype(int).tolist()
        extent = {"centre_m": ((low_m + high_m) / 2).round(3).tolist(), "size_m": (high_m - low_m).round(3).tolist()}
        rows.append({"thing": number, **extent, "rgb": rgb, "gaussians": thing.size})
    if json:
        terminal.print_json(rows)
    elif rows:
        terminal.print_table(list(rows[0]), [list(map(str, row.values())) for row in rows])
    else:
        print("Nothing stands apart. `robostage splats cut --box` cuts out any part")


def cut(
    folder: Path,
    /,
    out: Path,
    thing: int | None = None,
    box: tuple[float, float, float, float, float, float] | None = None,
    frame: int = 0,
    json: bool = False,
) -> None:
    """Cut out one object, as points.ply, a closed mesh.ply and its own splats.ply, in the world's frame.

    Args:
        folder: The --out of `robostage reconstruct`.
        out: A folder that is new or empty.
        thing: Its number, as `robostage splats things` lists it for that frame.
        box: Or else the least x, y and z of a box around it, and then the most.
        frame: Its number, from 0.
        json: Print JSON and nothing else.
    """
    if (thing is None) == (box is None):
        terminal.bad_usage("splats", "give --thing or --box")
    sequence, out = Sequence(folder.expanduser()), _check_empty(out)
    cloud = sequence.cloud(frame)
    found = [cutout.within(cloud, box[:3], box[3:])] if box else cutout.things_of(cloud, sequence.about)
    if not 1 <= (number := 1 if thing is None else thing) <= len(found):
        raise RefusedError(f"frame {frame} has {len(found)} thing(s), counted from 1")
    mesh = cutout.write_cutout(found[number - 1], sequence.about, out)
    made = {"path": str(out), "size_m": mesh.extents.round(4).tolist(), "volume_m3": float(mesh.volume)}
    terminal.print_json(made) if json else print(f"Wrote {out}. The mesh measures {made['size_m']}")


def main(arguments: list[str]) -> None:
    terminal.run_verbs("splats", [ply, things, cut], arguments)
