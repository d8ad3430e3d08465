"""robostage import"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from robostage.cli import terminal
from robostage.dataset.imports import attaching, bags, cards
from robostage.errors import RefusedError
from robostage.jobs import threads
from robostage.media.video import SUFFIXES
from robostage.rig.loader import load_lab
from robostage.takes import catalogue
from robostage.takes.store import Store
from robostage.takes.take import MAX_TEXT, Take

_MOST_FILES, _DEEPEST = 100_000, 8
_CARD_FOLDER = re.compile(r"DCIM|\d{3}\w{5}|PRIVATE|M4ROOT|CLIP|AVCHD|BDMV|STREAM", re.IGNORECASE)


def import_(
    sources: tuple[Path, ...],
    /,
    out: Path,
    map: Path | None = None,  # noqa: A002
    rig: str | None = None,
    task: str = "",
    label: str = "",
    camera: str | None = None,
    start_s: float | None = None,
    json: bool = False,
) -> None:
    """Make a take of each rosbag2, and attach videos to the takes whose flashes they show. The sources are only read.

    Args:
        sources: Bags, videos, cameras' cards, or folders that hold any of those.
        out: The folder of takes, or for videos, one take.
        map: A YAML file that says which topics are what.
        rig: The rig that the bags are of, for its arm's model and its calibration.
        task: For the new takes.
        label: For the new takes.
        camera: The name for the videos' camera. Without it, a file's stem, or the name of a card's folder.
        start_s: For videos that show no flash, and one take: when their first frame was, after the take's start.
        json: Print JSON and nothing else.
    """
    if max(len(task), len(label)) > MAX_TEXT or (start_s is not None and not abs(start_s) < 1e5):
        terminal.bad_usage("import", f"a task or label has at most {MAX_TEXT} characters, and --start-s is in seconds")
    found = [each for source in sources for each in _inside(source.expanduser().absolute())]
    if not found:
        raise RefusedError("these hold no rosbag2 and no video")
    store, result = Store(out), dict[str, list[Any]](imported=[], attached=[], unmatched=[], problems=[])
    videos = {path: _name(camera or name) for path, name in found if name}
    own = _import_bags(
        [path for path, name in found if not name], store, map, rig, {"task": task, "label": label}, result
    )
    if videos and (own or len(videos) == len(found)):
        takes = own or [
            Take(Path(take["path"])) for take in catalogue.summaries_of(store)[0] if take["status"] != "recording"
        ]
        # Videos that come with one bag, or are given to one take, are that take's whatever they show.
        is_given = len(own) == len(found) - len(videos) == 1 or (start_s is not None and len(takes) == 1)
        if start_s is not None and not is_given:
            raise RefusedError("--start-s is for one take. Give one bag, or a take as --out")
        _attach(videos, takes, is_given, start_s, result)
    else:
        result["unmatched"] += [
            {"source": str(p), "camera": n, "problem": "its bag was not imported"} for p, n in videos.items()
        ]
    if json:
        terminal.print_json(result)
    else:
        terminal.print_lines(
            f"{each['source']} is {each['take']}" + " already" * each["already"] for each in result["imported"]
        )
        terminal.print_lines(
            f"{each['source']} is {each['camera']} in {each['take']}" + " already" * each["already"]
            for each in result["attached"]
        )
    if failures := [
        *result["problems"],
        *(f"no match for {each['source']}: {each['problem']}" for each in result["unmatched"]),
    ]:
        raise RefusedError("\n".join(failures))


def _inside(source: Path) -> Iterator[tuple[Path, str]]:
    """Each bag, and each video with its camera's name."""
    if not source.exists():
        raise RefusedError(f"there is no file or folder {source}")
    if source.is_file():
        yield source, "" if bags.is_bag(source) else _camera_of(source)
    count = 0
    for parent, folders, names in os.walk(source):
        folder, count = Path(parent), count + len(names)
        if count > _MOST_FILES:
            raise RefusedError(f"{source} holds over {_MOST_FILES:,} files, which is the limit")
        is_take, is_deep = Take(folder).record_path.exists(), len(folder.relative_to(source).parts) >= _DEEPEST
        folders[:] = [] if is_take or is_deep else sorted(name for name in folders if not name.startswith("."))
        paths = [] if is_take else [folder / name for name in sorted(names) if not name.startswith(".")]
        yield from [(folder, "")] if bags.is_bag(folder) else [(path, "") for path in paths if bags.is_bag(path)]
        yield from ((path, _camera_of(path)) for path in paths if path.suffix.lower() in SUFFIXES)


def _camera_of(video: Path) -> str:
    """A file that a camera numbered is named by its card, and any other by itself."""
    if not (_CARD_FOLDER.fullmatch(video.parent.name) or re.fullmatch(r"[A-Z_]*\d{4}[\d_A-Z]*", video.stem)):
        return video.stem
    return next((folder.name for folder in video.parents if not _CARD_FOLDER.fullmatch(folder.name)), "") or "card"


def _name(text: str) -> str:
    words = "_".join(re.findall("[A-Za-z0-9]+", text))[:33].rstrip("_")
    return words if words[:1].isalpha() else f"camera_{words}".rstrip("_")


def _import_bags(
    paths: list[Path],
    store: Store,
    map_path: Path | None,
    rig: str | None,
    texts: dict[str, str],
    result: dict[str, list[Any]],
) -> list[Take]:
    if not paths:
        return []
    lab, identities, takes = load_lab(rig) if rig else None, {}, []
    for path in paths:
        try:
            identities[path] = bags.identity_of(path)
        except RefusedError as error:
            result["problems"].append(str(error))
    with store.claim():
        listed = [take for take in catalogue.summaries_of(store)[0] if take["status"] != "discarded"]
        known = {take["imported"].partition(" ")[0]: Take(Path(take["path"])) for take in listed}
        for path, (_, digest) in sorted(identities.items(), key=lambda each: each[1]):
            try:
                if (already := digest in known) and known[digest].record().imported != bags.mark_of(
                    digest, map_path, lab
                ):
                    raise RefusedError(
                        f"it is {known[digest].path} already, by another map or rig. Discard or delete that first"
                    )
                if not already:
                    known[digest], unused = bags.import_bag(path, store, map_path, lab, texts)
                    print(
                        terminal.plain(f"imported {path}" + f", without {', '.join(unused)}" * bool(unused)),
                        file=sys.stderr,
                    )
            except RefusedError as error:
                result["problems"].append(f"{path}: {error}")
                continue
            takes.append(known[digest])
            result["imported"].append({"source": str(path), "take": str(known[digest].path), "already": already})
    return takes


def _attach(
    videos: dict[Path, str], takes: list[Take], is_given: bool, start_s: float | None, result: dict[str, list[Any]]
) -> None:
    codes = []
    for take in () if is_given else takes:
        try:
            codes.append(attaching.code_of(take))
        except (RefusedError, OSError) as error:
            result["problems"].append(str(error))

    def attach_one(paths: list[Path]) -> tuple[list[tuple[Take, bool]], list[str]]:
        camera, done = videos[paths[0]], []
        try:
            recording, damage = cards.open_recording(paths)
            if is_given:
                return [(takes[0], attaching.attach(takes[0], camera, recording, start_s=start_s))], damage
            print(terminal.plain(f"reading {paths[0]}"), file=sys.stderr)
            matches, problems = attaching.match(recording, cards.edges_in(recording), codes)
            for match in matches:
                done.append((match.code.take, attaching.attach(match.code.take, camera, recording, match.start_s)))
            return done, damage + (problems or ["it shows no take's flash"] * (not matches))
        except RefusedError as error:
            return done, [str(error)]

    recordings = cards.chapters_of(list(videos))
    for paths, (done, problems) in zip(recordings, threads.each(attach_one, recordings), strict=True):
        source = {"source": str(paths[0]), "camera": videos[paths[0]]}
        result["attached"] += [source | {"take": str(take.path), "already": not is_new} for take, is_new in done]
        result["unmatched"] += [source | {"problem": problem} for problem in problems]


def main(arguments: list[str]) -> None:
    terminal.run("import", import_, arguments)
