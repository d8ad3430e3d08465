"""Gathers a take's findings into its verdict."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from robostage.dataset import defects, timeline
from robostage.dataset.defects import Span
from robostage.dataset.index import Index
from robostage.dataset.movies import Movie
from robostage.stored import Finding
from robostage.sync.result import Alignment
from robostage.takes.ledger import by_reason
from robostage.takes.take import Record
from robostage.takes.verdicts import Verdict

_LEAST_S = 0.3
_MOST_SPOILED, _SAID_CUT_S = 0.5, 1.0
_LOOSE_SYNC_S, _OUT_OF_SYNC_S = 0.02, 0.25


def spoiled_share(findings: Iterable[Finding], span: Span) -> float:
    times_s, is_spoiled = np.linspace(*span, 1000), np.zeros(1000, bool)
    for finding in findings:
        if finding.severity != "note" and finding.at_s is not None and finding.until_s is not None:
            is_spoiled |= (times_s >= finding.at_s) & (times_s <= finding.until_s)
    return float(is_spoiled.mean())


def judge(record: Record, index: Index, alignment: Alignment | None, movies: Mapping[str, list[Movie]]) -> Verdict:
    """With no alignment, it is of the bag alone."""
    joints, tracks = index["joints"], timeline.live_tracks(record, index, alignment)
    if len(joints) < 2:
        return Verdict(
            complete=True, findings=[Finding(kind="no_joints", message="it holds no joint states", severity="unusable")]
        )
    # Streams begin and end some tenths of a second apart, which is no gap.
    starts_s = [
        *(time_s for table in ("command", "tool", "acceleration") for time_s in index[table][:1, 0]),
        *(track.times_s[0] for track in tracks.values() if len(track.times_s)),
    ]
    start_s = max([joints[0, 0], *(s for s in starts_s if s < 1)])
    end_s = joints[-1, 0] if joints[-1, 0] > record.duration_s - 1 else record.duration_s
    span = timeline.between_flashes(record, index, alignment, (float(start_s), float(end_s)))
    dropped = {name: "it sent nothing" for name, track in tracks.items() if not len(track.times_s)}
    findings = list(_of_sync(alignment, movies, dropped)) if alignment else []
    if not len(index["light"]) and (cut_s := record.duration_s - span[1] + span[0]) > _SAID_CUT_S:
        message = (
            f"its rows run from {span[0]:.1f} to {span[1]:.1f} s, which leaves out {cut_s:.1f} s for flashes and "
            "late streams"
        )
        findings.append(Finding(kind="trimmed", message=message, severity="note"))
    videos = {Path(video.path): video for video in alignment.videos} if alignment else {}
    tracks |= {
        n: track for n, own in movies.items() if n not in dropped and (track := timeline.movie_track(own, videos))
    }
    tracks = {name: track for name, track in tracks.items() if name not in dropped}
    ends_s = [track.times_s[-1] + 1 / track.rate_hz for track in tracks.values()]
    span = (
        max([span[0], *(t.times_s[0] for t in tracks.values() if t.times_s[0] < span[0] + 0.6)]),
        min([span[1], *(s for s in ends_s if s > span[1] - 0.6)]),
    )
    verdict = Verdict(complete=False, span_s=(float(span[0]), float(span[1])))
    if span[1] - span[0] < _LEAST_S:
        message = f"it has only {max(span[1] - span[0], 0):.1f} s between its flashes"
        return verdict.model_copy(
            update={"findings": [Finding(kind="too_short", message=message, severity="unusable")]}
        )

    of_arm = [
        *defects.of_arm(index, record.joint_names, span, bool(record.imported)),
        *defects.of_operator(index, span),
    ]
    if (share := spoiled_share(of_arm, span)) > _MOST_SPOILED:
        message = f"the arm's data is flawed for {share:.0%} of the take"
        findings.insert(0, Finding(kind="spoiled", message=message, severity="unusable"))
    findings += of_arm
    for name, track in tracks.items():
        findings += (
            own := list(defects.of_camera(name, track, joints[:, : 1 + min(3, len(record.joint_names))], span))
        )
        if spoiled_share(own, span) > _MOST_SPOILED:
            dropped[name] = f"most of its picture is lost ({', '.join(dict.fromkeys(each.kind for each in own))})"
        findings += defects.of_depth(name, index[f"depth/{name}"][:, 0] - track.latency_s, track, span)
        if track.movies and len(track.times_s) < 0.9 * sum(len(movie.frames_s) for movie in track.movies):
            message = (
                f"the movies of {name} overlap in time, so they are of several cameras, and only the earliest is used"
            )
            findings.append(Finding(kind="movies_overlap", message=message, camera=name))
    has_more_to_come = bool(record.dslrs) and (alignment is None or not all(movies.values()))
    if dropped and tracks.keys() <= dropped.keys() and not has_more_to_come:
        findings.insert(
            0, Finding(kind="no_views", message=f"no camera is of use. {by_reason(dropped)}", severity="unusable")
        )
    return verdict.model_copy(update={"findings": findings, "dropped_cameras": dropped})


def _of_sync(alignment: Alignment, movies: Mapping[str, list[Movie]], dropped: dict[str, str]) -> Iterator[Finding]:
    """It adds to `dropped`."""
    videos = {Path(video.path): video for video in alignment.videos}
    for name, own in movies.items():
        problems = []
        for movie in own:
            video, uncertainty_s = videos[movie.path], videos[movie.path].robot_uncertainty_s or 0.0
            if movie.problem:
                problems.append(Finding(kind="movie_damaged", message=f"{name}: {movie.problem}", camera=name))
            elif video.start_s is None or uncertainty_s > _OUT_OF_SYNC_S:
                why = video.problem or f"its time is known only to {uncertainty_s:.2f} s"
                problems.append(Finding(kind="out_of_sync", message=f"{name} is out of sync: {why}", camera=name))
        if own and len(problems) == len(own):
            dropped[name] = problems[0].message.removeprefix(f"{name}: ").replace(f"{name} is", "it is", 1)
        yield from problems
    loose = {c.camera: c.robot_uncertainty_s for c in alignment.live_cameras}
    loose |= {video.camera: video.robot_uncertainty_s or 0.0 for video in alignment.videos}
    if loose := {name: s for name, s in loose.items() if s > _LOOSE_SYNC_S and name not in dropped}:
        message = by_reason(dict.fromkeys(loose, f"timed against the arm only to {1000 * max(loose.values()):.0f} ms"))
        yield Finding(kind="loose_sync", message=message, severity="note")
