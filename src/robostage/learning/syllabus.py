"""Chooses the takes, views and rows that a policy learns from, and brings their caches up to date."""

import functools
import sys
import xml.etree.ElementTree as ET
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import xxhash

from robostage.dataset.processing import process
from robostage.errors import RefusedError
from robostage.jobs import workers
from robostage.learning import lessons
from robostage.learning.lessons import Lesson, Source
from robostage.learning.samples import Chapter, Samples, usable_rows
from robostage.learning.settings import Settings
from robostage.policy.card import LEAST_VIEWS, Encoder, View, movement
from robostage.rig.urdf import TOOL, WORLD, Robot
from robostage.takes.catalogue import Selection, Summary, chosen_takes, folded
from robostage.takes.take import Take

_VIEWS, _MOST_GIVEN_UP = 4, 0.1


@dataclass(frozen=True)
class Syllabus:
    settings: Settings
    """With the encoder chosen."""
    training: Samples
    validation: Samples | None
    views: list[View]
    """Those that it runs on."""
    trained_views: list[View]
    tasks: list[str]
    takes: int
    digest: str
    robot: Robot | None

    @property
    def twin_task(self) -> str:
        """Nothing unless all the takes are of one task on the twin."""
        tasks = {each.lesson.twin_task for each in self.training.lessons}
        return tasks.pop() if len(tasks) == 1 else ""

    @property
    def first(self) -> Lesson:
        return self.training.lessons[0][0]


def _say(text: str) -> None:
    print("".join(filter(str.isprintable, text)), file=sys.stderr)


def gather(folders: Sequence[Path], selection: Selection, settings: Settings, cache: Path | None) -> Syllabus:
    chosen, passed, problems = _chosen(folders, selection)
    newest, sees_all = Take(Path(chosen[-1]["path"])).record(), settings.sees_all_views
    live = newest.live_cameras
    wanted = tuple(dict.fromkeys(settings.views)) or (tuple(live[:_VIEWS]) if sees_all else None)
    count = len(wanted or ()) if sees_all else settings.view_count or min(len(wanted or live) or _VIEWS, _VIEWS)
    if not count:
        raise RefusedError(f"{newest.id} has no live camera. Name the cameras with --views")
    for camera in newest.rig.get("cameras", ()):
        if camera["name"] in (wanted or live) and camera["rate_hz"] < 0.95 * settings.rate_hz:
            raise RefusedError(f"{camera['name']} runs at only {camera['rate_hz']:g} Hz. Lower --rate-hz")
    sources = {Source(Path(each["path"]), cache, settings.rate_hz, settings.size, wanted): each for each in chosen}
    kept, tasks = list[Chapter](), Counter[str]()
    found = _lessons(list(sources), passed)
    if settings.encoder == "auto":
        settings = replace(settings, encoder=_best_encoder(found.values(), count, settings)).completed()
    for source, lesson in found.items():
        try:
            kept.append(_chapter(lesson, sources[source], newest.joint_names, count, settings))
            tasks[sources[source]["task"]] += 1
        except RefusedError as error:
            passed[str(source.take)] = str(error)
    if not kept:
        raise RefusedError("; ".join(["no take can be learned from", *_counted(passed)]))
    for line in [*problems, *_counted(passed)]:
        _say(f"Left out: {line}")
    _check_mixture(kept, tasks, settings)
    return _divided(kept, settings, live, count, sorted(tasks))


def _placed(lesson: Lesson) -> list[str]:
    """The cameras that a calibration-aware encoder can use."""
    links = links_of(_robot_of(lesson.robot_xml))
    return [
        n
        for n, view in lesson.views.items()
        if lesson.is_placed[n] and view.calibration and view.calibration.link in links
    ]


def _best_encoder(found: Collection[Lesson], count: int, settings: Settings) -> Encoder:
    """A few takes are given up for the sake of the better one, and said to be."""
    if count < LEAST_VIEWS or settings.aux == "off":
        return "fixed"
    rough = [
        (lesson.source.take.name, name)
        for lesson in found
        for name in lesson.source.cameras or ()
        if name in lesson.cameras and name not in _placed(lesson)
    ]
    if (takes := len(dict(rough))) <= _MOST_GIVEN_UP * len(found):
        return "keypoints"
    _say(
        f"The fixed encoder is used, since {takes} of {len(found)} takes lack a view's measured pose, as {rough[0][0]} "
        f"does for {rough[0][1]}. With those, a policy works from new viewpoints"
    )
    return "fixed"


def _check_mixture(kept: list[Chapter], tasks: Counter[str], settings: Settings) -> None:
    views = {name: (lesson.views[name], lesson.is_placed[name]) for lesson, cameras, _ in kept for name in cameras}
    if unused := [name for name in settings.views if name not in views]:
        raise RefusedError(f"no take has a camera {unused[0]} that can be used")
    if len(tasks) > 1:
        counts = "; ".join(f"{count} of {task!r}" for task, count in tasks.most_common(5))
        _say(f"The takes are of {len(tasks)} tasks, and a policy is not told which is wanted: {counts}. --task chooses")
    if unknown := [name for name, (view, _) in views.items() if not view.calibration]:
        _say(f"No calibration has {', '.join(unknown)}, so deploying can't notice another lens or place")
    if rough := [name for name, (view, is_placed) in views.items() if view.calibration and not is_placed]:
        _say(f"No pose in the arm's frame was measured for {', '.join(rough)}. With one, a policy learns much faster")


def _chosen(folders: Sequence[Path], selection: Selection) -> tuple[list[Summary], dict[str, str], list[str]]:
    """Also why each other take is passed over, by its path, and what could not be read."""
    # Verdicts decide which takes count. One that can't be made is named later, when its frames are wanted.
    listed, _ = chosen_takes(folders, Selection())
    list(
        workers.each(
            process, [Take(Path(t["path"])) for t in listed if not t["verdict"] and t["status"] != "recording"]
        )
    )
    summaries, problems = chosen_takes(folders, selection)
    passed = {each["path"]: why for each in summaries if (why := _passes_over(selection, each))}
    if not (chosen := [each for each in summaries if each["path"] not in passed]):
        nothing = f"no take in {', '.join(map(str, folders))} can be learned from"
        raise RefusedError("; ".join([nothing, *problems[:3], *_counted(passed)]))
    return sorted(chosen, key=lambda each: each["start_ns"]), passed, problems


def _chapter(lesson: Lesson, take: Summary, joint_names: list[str], count: int, settings: Settings) -> Chapter:
    if lesson.joint_names != joint_names:
        raise RefusedError("its arm has other joints than the newest take's")
    if len(cameras := [name for name in lesson.source.cameras or lesson.views if name in lesson.views]) < count:
        has = ", ".join(lesson.cameras[:12])
        raise RefusedError(f"it lacks {count - len(cameras)} of the {count} views (its cameras are {has})")
    if settings.is_calibrated:
        cameras = list(filter(_placed(lesson).__contains__, cameras))
        if len(cameras) < count:
            raise RefusedError(
                f"only {len(cameras)} of its cameras have a measured pose in the arm's frame, and the "
                f"{settings.encoder} encoder needs {count}. Run `robostage calibration apply`, or change --encoder"
            )
    # Where the operator had to step in, what the policy did before is no example.
    is_unaided = folded(take["label"]) == "success" and all(each["kind"] != "takeover" for each in take["findings"])
    if not len(rows := usable_rows(lesson, cameras, count, settings.history, settings.chunk, is_unaided)):
        raise RefusedError("it has no rows that are sound, and a demonstrator's or a success's")
    return Chapter(lesson, cameras, rows)


@functools.lru_cache
def _robot_of(xml: bytes) -> Robot | None:
    return Robot(ET.fromstring(xml), "the takes' robot") if xml else None


def links_of(robot: Robot | None) -> list[str]:
    """Those that a policy can place a camera on."""
    return [WORLD, *(joint.child for joint in robot.joints_above(TOOL))] if robot else []


def _passes_over(selection: Selection, take: Summary) -> str:
    """A failed rollout still holds the operator's corrections."""
    why = selection.passes_over(take)
    return "" if "failure" in why and any(each["kind"] == "takeover" for each in take["findings"]) else why


def _counted(passed: dict[str, str]) -> list[str]:
    return [f"{count} take(s): {why}" for why, count in Counter(passed.values()).most_common(5)]


def _lessons(sources: list[Source], passed: dict[str, str]) -> dict[Source, Lesson]:
    found = {source: lessons.cached(source) for source in sources}
    stale = [source for source, lesson in found.items() if lesson is None]
    for done, (source, result) in enumerate(workers.each(lessons.prepare, stale), 1):
        found[source] = lessons.cached(source)
        if isinstance(result, RefusedError) and "No space left" in str(result):
            raise RefusedError(
                f"the disk has no room for the cache of frames, at {source.folder}. Name another with --cache"
            )
        if found[source] is None:
            passed[str(source.take)] = str(result or "it changed while it was read").replace(str(source.take), "it")
        if done % 10 == 0 or done == len(stale):
            _say(f"Cached the frames of {done} of {len(stale)} takes")
    return {source: lesson for source, lesson in found.items() if lesson}


def _divided(kept: list[Chapter], settings: Settings, live: list[str], count: int, tasks: list[str]) -> Syllabus:
    """By take, since rows of one take are near copies."""
    ranked = sorted(kept, key=lambda each: zlib.crc32(f"{settings.seed}/{each[0].source.take.name[:6]}".encode()))
    held_out = min(round(settings.validation * len(kept) + 0.3 * (settings.validation > 0)), len(kept) - 1)
    robot = _robot_of(kept[-1].lesson.robot_xml)
    shape = (
        count,
        settings.history,
        settings.chunk,
        settings.encoder != "fixed",
        links_of(robot) * settings.is_calibrated,
    )
    newest = {name: lesson.views[name] for lesson, cameras, _ in kept for name in cameras}
    trained = {
        view.calibration.model_dump_json() if view.calibration else name: view
        for lesson, cameras, _ in kept
        for name in cameras
        if (view := lesson.views[name])
    }
    for name, now in newest.items() if settings.encoder == "fixed" else ():
        before = (view.calibration for view in trained.values() if view.name == name and view.calibration)
        if now.calibration and (moved := next(filter(None, (movement(each, now.calibration) for each in before)), "")):
            _say(f"{name} {moved} between takes. The policy will run with it in any of its places")
    names = kept[-1][1] if settings.encoder == "fixed" else sorted(newest, key=lambda name: name not in live)[:count]
    latencies_s = {n: sorted(lesson.views[n].latency_s for lesson, cameras, _ in kept if n in cameras) for n in names}
    views = [newest[n].model_copy(update={"latency_s": latencies_s[n][len(latencies_s[n]) // 2]}) for n in names]
    digest = xxhash.xxh3_64()  # of what is used, so that a movie which arrives late changes nothing
    for lesson, cameras, rows in kept:
        digest.update(repr([lesson.source.take.name, *(lesson.views[name] for name in cameras)]).encode())
        digest.update(rows.tobytes() + lesson.position.tobytes() + lesson.action.tobytes())
    validation = Samples(ranked[:held_out], *shape) if held_out else None
    return Syllabus(
        settings,
        Samples(ranked[held_out:], *shape),
        validation,
        views,
        list(trained.values()),
        tasks,
        len(kept),
        digest.hexdigest(),
        robot,
    )
