"""Chooses the takes, views and rows that a policy learns from, and brings their caches up to date."""

import sys
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import xxhash

from robostage.dataset.processing import process
from robostage.errors import RefusedError
from robostage.geometry.arrays import Ints
from robostage.jobs import workers
from robostage.learning import lessons
from robostage.learning.lessons import Lesson, Source
from robostage.learning.samples import Samples, usable_rows
from robostage.learning.settings import Settings
from robostage.policy.card import View, movement
from robostage.takes.catalogue import Selection, Summary, chosen_takes, folded
from robostage.takes.take import Take

_VIEWS = 4


@dataclass(frozen=True)
class Syllabus:
    training: Samples
    validation: Samples | None
    views: list[View]
    """Those that it runs on."""
    trained_views: list[View]
    tasks: list[str]
    takes: int
    digest: str

    @property
    def first(self) -> Lesson:
        return self.training.lessons[0][0]


def _say(text: str) -> None:
    print("".join(filter(str.isprintable, text)), file=sys.stderr)


def gather(folders: Sequence[Path], selection: Selection, settings: Settings, cache: Path | None) -> Syllabus:
    listed, _ = chosen_takes(folders, Selection())
    # Verdicts decide which takes count. One that can't be made is named below, when its frames are wanted.
    list(
        workers.each(
            process,
            [Take(Path(each["path"])) for each in listed if not each["verdict"] and each["status"] != "recording"],
        )
    )
    summaries, problems = chosen_takes(folders, selection)
    passed = {each["path"]: why for each in summaries if (why := _passes_over(selection, each))}
    if not (chosen := [each for each in summaries if each["path"] not in passed]):
        raise RefusedError(
            "; ".join(
                [f"no take in {', '.join(map(str, folders))} can be learned from", *problems[:3], *_counted(passed)]
            )
        )
    records = [Take(Path(each["path"])).record() for each in chosen]
    live, is_fixed = records[-1].live_cameras, settings.encoder == "fixed"
    wanted = tuple(dict.fromkeys(settings.views)) or (tuple(live[:_VIEWS]) if is_fixed else None)
    count = len(wanted or ()) if is_fixed else settings.view_count or min(len(wanted or live) or _VIEWS, _VIEWS)
    if not count:
        raise RefusedError(f"{chosen[-1]['id']} has no live camera. Name the cameras with --views")
    sources = [Source(Path(each["path"]), cache, settings.rate_hz, settings.size, wanted) for each in chosen]
    found, kept = _lessons(sources, passed), list[tuple[Lesson, Sequence[str], Ints]]()
    for summary, source, record in zip(chosen, sources, records, strict=True):
        if (lesson := found.get(source)) is None:
            continue
        cameras = [name for name in wanted or lesson.views if name in lesson.views]
        # Where the operator had to step in, what the policy did before is no example.
        is_unaided = folded(summary["label"]) == "success" and all(
            each["kind"] != "takeover" for each in summary["findings"]
        )
        if lesson.joint_names != records[-1].joint_names:
            passed[summary["path"]] = "its arm has other joints than the newest take's"
        elif len(cameras) < count:
            has = ", ".join([*record.live_cameras, *record.dslrs][:12])
            passed[summary["path"]] = f"it lacks {count - len(cameras)} of the {count} views (its cameras are {has})"
        elif len(rows := usable_rows(lesson, cameras, count, settings.history, settings.chunk, is_unaided)):
            kept.append((lesson, cameras, rows))
        else:
            passed[summary["path"]] = "it has no rows that are sound, and a demonstrator's or a success's"
    if not kept:
        raise RefusedError("; ".join(["no take can be learned from", *_counted(passed)]))
    for line in [*problems, *_counted(passed)]:
        _say(f"Left out: {line}")
    paths = {str(lesson.source.take) for lesson, _, _ in kept}
    return _divided(kept, settings, live, count, sorted({each["task"] for each in chosen if each["path"] in paths}))


def _passes_over(selection: Selection, take: Summary) -> str:
    """A failed rollout still holds the operator's corrections."""
    why = selection.passes_over(take)
    return "" if "failure" in why and any(each["kind"] == "takeover" for each in take["findings"]) else why


def _counted(passed: dict[str, str]) -> list[str]:
    return [f"{count} take(s): {why}" for why, count in Counter(passed.values()).most_common(5)]


def _lessons(sources: list[Source], passed: dict[str, str]) -> dict[Source, Lesson | None]:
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
    return found


def _divided(
    kept: list[tuple[Lesson, Sequence[str], Ints]], settings: Settings, live: list[str], count: int, tasks: list[str]
) -> Syllabus:
    """By take, since rows of one take are near copies."""
    ranked = sorted(kept, key=lambda each: zlib.crc32(f"{settings.seed}/{each[0].source.take.name[:6]}".encode()))
    held_out = min(round(settings.validation * len(kept) + 0.3 * (settings.validation > 0)), len(kept) - 1)
    shape = count, settings.history, settings.chunk, settings.encoder == "arbitrary"
    newest = {name: lesson.views[name] for lesson, cameras, _ in kept for name in cameras}
    trained = {
        view.calibration.model_dump_json() if view.calibration else name: view
        for lesson, cameras, _ in kept
        for name in cameras
        if (view := lesson.views[name])
    }
    for view in trained.values() if settings.encoder == "fixed" else ():
        if view.calibration and (now := newest[view.name].calibration) and (moved := movement(view.calibration, now)):
            _say(f"{view.name} {moved} between takes. The policy will ask for its newest place")
    names = kept[-1][1] if settings.encoder == "fixed" else sorted(newest, key=lambda name: name not in live)[:count]
    latencies_s = {n: sorted(lesson.views[n].latency_s for lesson, cameras, _ in kept if n in cameras) for n in names}
    views = [newest[n].model_copy(update={"latency_s": latencies_s[n][len(latencies_s[n]) // 2]}) for n in names]
    digest = xxhash.xxh3_64_hexdigest(
        repr([(each.source.take.name, each.digest, len(rows)) for each, _, rows in kept]).encode()
    )
    validation = Samples(ranked[:held_out], *shape) if held_out else None
    return Syllabus(
        Samples(ranked[held_out:], *shape), validation, views, list(trained.values()), tasks, len(kept), digest
    )
