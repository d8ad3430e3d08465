"""robostage export"""

import shutil
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from robostage.cli import terminal
from robostage.cli.process import bring_up_to_date
from robostage.dataset.exports import destination
from robostage.dataset.exports.options import Options, Tell, each_that_can
from robostage.errors import RefusedError
from robostage.jobs import threads
from robostage.takes import catalogue
from robostage.takes.catalogue import Selection
from robostage.takes.take import Take

Format = Literal["lerobot", "nerfstudio", "colmap", "dnerf", "n3dv", "mosaic"]


def export(
    folder: Path,
    /,
    format: Format,  # noqa: A002
    out: Path,
    selection: terminal.Flat[Selection] = Selection(),  # noqa: B008
    options: terminal.Flat[Options] = Options(),  # noqa: B008
    workers: int | None = None,
    cluster: str | None = None,
    json: bool = False,
) -> None:
    """Write takes for other tools: all that are not discarded, labelled as failures or unusable, unless told.

    Args:
        folder: A folder of takes, or one take.
        format: What to write.
        out: A folder that is new, empty, or an earlier export that is as it was written.
        workers: How many of this machine's cores to use. Without it, all.
        cluster: The address of a Dask scheduler, to process the takes that need it.
        json: Print JSON and nothing else.
    """
    if workers is not None and workers < 1:
        terminal.bad_usage("export", "--workers is 1 or more")
    destination.check_replaceable(out := out.expanduser().resolve())
    paths, left_out = _choose(folder, selection, workers, cluster)
    notes = [f"left out {count} take(s): {why}" for why, count in Counter(left_out.values()).items()]

    def tell(text: str) -> None:
        print(terminal.plain(text), file=sys.stderr)
        notes.extend([] if text[0].isdigit() and " exported " in text else [text])

    for note in notes:
        print(note, file=sys.stderr)
    if not paths:
        raise RefusedError(f"no take in {folder} is left to export")
    with destination.whole(out) as new, threads.at_most(workers or threads.cores()):
        written = _write(format, paths, new, Take(folder).record_path.exists(), options, tell)
    if json:
        terminal.print_json({"path": str(out), **written, "left_out": left_out, "notes": notes})
    else:
        terminal.print_lines(
            [
                f"wrote {len(written['takes'])} take(s), {written['rows']} rows and {len(written['cameras'])} "
                f"camera(s) to {out}"
            ]
        )


def _choose(
    folder: Path, selection: Selection, workers: int | None, cluster: str | None
) -> tuple[list[str], dict[str, str]]:
    """A verdict is not known until its take is processed, so that part of the selection comes after."""
    any_verdict = replace(selection, verdict=())
    chosen, problems = catalogue.chosen_takes([folder], any_verdict)
    failed = bring_up_to_date(
        [take for take in chosen if not selection.passes_over(take | {"verdict": None})], workers, cluster
    )
    chosen, _ = catalogue.chosen_takes([folder], selection)
    left_out = {
        take["path"]: why for take in chosen if (why := failed.get(take["path"]) or selection.passes_over(take))
    }
    left_out |= {problem.partition("/take.json")[0].partition("/labels.json")[0]: problem for problem in problems}
    return [take["path"] for take in chosen if take["path"] not in left_out], left_out


def _write(
    form: Format, paths: list[str], folder: Path, is_one_take: bool, options: Options, tell: Tell
) -> dict[str, Any]:
    if form == "lerobot":
        from robostage.dataset.exports import lerobot

        return lerobot.write(paths, folder, options, tell)
    from robostage.dataset.exports import mosaic, radiance

    def write(path: str) -> tuple[int, list[str]]:
        if form == "mosaic":
            episode, names = mosaic.write(path, folder, options, tell)
            return len(episode), names
        (own := folder if is_one_take else folder / Path(path).name).mkdir(exist_ok=True)
        try:
            scene = getattr(radiance, form)(path, own, options, tell)
        except RefusedError:
            shutil.rmtree(own)
            raise
        return len(scene.episode), list(scene.poses)

    takes, rows, cameras = [], 0, dict[str, None]()
    for path, (count, names) in each_that_can(write, paths, tell):
        takes.append(path)
        rows, cameras = rows + count, cameras | dict.fromkeys(names)
        tell(f"{len(takes)}/{len(paths)} exported {Path(path).name}")
    for partial in folder.glob(".*.partial"):
        partial.unlink()
    return {"takes": takes, "rows": rows, "cameras": list(cameras)}


def main(arguments: list[str]) -> None:
    terminal.run("export", export, arguments)
