"""From a recording of a bare hand to an ordinary take of the arm."""

import functools
import shutil
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from robostage import files
from robostage.control.reach import Reach
from robostage.dataset.processing import process
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.geometry.series import newest_by
from robostage.hands import writing
from robostage.hands.arm_painter import ArmPainter, camera_of
from robostage.hands.filling import filled
from robostage.hands.landmarks import Landmarker
from robostage.hands.lifting import NO_HAND
from robostage.hands.masks import Masker, hand_mask
from robostage.hands.phones import open_phone
from robostage.hands.recording import RATE_HZ, Recording, Shot
from robostage.hands.retargeting import Motion, retarget
from robostage.hands.survey import ModelFinder, Survey
from robostage.hands.take_recording import TakeRecording
from robostage.hands.tracking import BRIDGED_S, Finder, HandPath, Side, Tracker, Trouble, troubles_of
from robostage.rig.board import load_board
from robostage.rig.loader import Lab, load_lab
from robostage.rig.schema import Rig
from robostage.stored import Finding
from robostage.takes import disk
from robostage.takes.store import Store
from robostage.takes.take import TEXTS, Take

UNFINISHED = ".converting"
_MOST_BRIDGED, _MOST_ROUGH = 0.2, 0.5
MARKS = "take.json", "metadata", "odometry.csv"
"""A folder with one of these is a recording."""


@dataclass(frozen=True)
class Options:
    """How a hand becomes an arm."""

    mode: Literal["auto", "continuous", "keys", "recorded"] = "auto"
    """The arm follows the hand, goes from key pose to key pose, or moves as it did live. Auto is recorded for a
    take of `launch hands`, and else continuous."""
    hand: Side = "any"
    """Which to follow, where both are in the picture."""
    upright: bool = False
    """Keep the gripper pointing down, however the hand tilts."""
    cameras: tuple[str, ...] = ()
    """Of a take. Without it those with depth, or else the first eight."""
    board: str | None = None
    """Place the arm by this board, which lies on the table."""
    base_at: tuple[float, float] | None = None
    """Stand the arm at this point of the first frame, in shares of its width and height from the top left."""
    rig: str | None = None
    """Whose arm, speeds and fence to use. Without it a take's own, or for a phone those of `hands`."""
    model: Path | None = None
    """MediaPipe's hand_landmarker.task. Without it, the models are fetched once."""
    task: str | None = None
    """What was demonstrated. Without it, what the take says."""
    frames: tuple[int, int] | None = None
    """The first and the last to use, counted at 30 Hz from 0."""

    @property
    def said(self) -> str:
        """With none of this machine's folders."""
        return repr(replace(self, model=None, board=Path(self.board or "").name, rig=Path(self.rig or "").name))


def check(options: Options) -> None:
    """Once, before many recordings would each be refused alike."""
    Landmarker(options.model)
    load_lab(options.rig or "hands")
    if options.board:
        load_board(options.board)


def lacking(sources: Iterable[Path], store: Store, options: Options) -> list[Path]:
    """Those of which the store has no take with these options, by their names."""
    records = [take.record() for take in store.takes()]
    done = {getattr(each, "hand_source", "") for each in records if getattr(each, "hand_options", "") == options.said}
    return [each for each in sources if each.name not in done]


def open_recording(path: Path, cameras: tuple[str, ...] = ()) -> Recording:
    if not path.exists():
        raise RefusedError(f"there is no {path}")
    if Take(path).record_path.is_file():
        if hasattr(Take(path).record(), "hand_source"):
            raise RefusedError(f"{path} has been converted already")
        return TakeRecording(path, cameras)
    if (recording := open_phone(path)) is None:
        raise RefusedError(f"{path} is neither a take, nor a recording of Record3D or Stray Scanner")
    return recording


def _virtual_lab(recording: Recording, rig: str | None) -> Lab:
    """Its cameras are no obstacles: they are the recording's, and may be anywhere."""
    if rig is None and isinstance(recording, TakeRecording) and (robot := recording.episode.robot):
        take = recording.episode.take
        lab = Lab(take.record_path, Rig.model_validate(take.record().rig), robot)
    else:
        lab = load_lab(rig or "hands")
    arm = lab.rig.arm.model_copy(update={"driver": "twin", "emulated": False, "address": None})
    unused: dict[str, Any] = {"cameras": (), "hosts": ()} | dict.fromkeys(
        ["dome", "light", "board", "calibration", "object"]
    )
    return replace(lab, rig=lab.rig.changed(arm=arm, **unused), measured=None)


def _as_recorded(recording: Recording, mode: str) -> tuple[Motion, list[Finding]] | None:
    """With what kept the arm from following the hand, but for a hand that had yet to come or had gone."""
    reports = recording.live_reports() if isinstance(recording, TakeRecording) and mode in ("auto", "recorded") else []
    if not (reports and isinstance(recording, TakeRecording) and not recording.episode.idle.all()):
        if mode == "recorded":
            raise RefusedError("no arm moves in it under `launch hands`, so there is no recorded motion to keep")
        return None
    times_s, said = recording.times_s - recording.times_s[0], [text for _, text in reports]
    causes = [said[max(n, 0)] for n in newest_by([time_s for time_s, _ in reports], recording.times_s)]
    findings = [
        Finding(kind="hand_not_followed", message=str(each), at_s=each.from_s, until_s=each.to_s)
        for each in troubles_of(times_s, causes)
        if each.to_s - each.from_s > BRIDGED_S
        and (each.cause != NO_HAND or 0 < each.first <= each.last < len(causes) - 1)
    ]
    return Motion(times_s, recording.episode.action, np.arange(len(times_s), dtype=float)), findings[:20]


def _doubts(survey: Survey, path: HandPath) -> list[Finding]:
    causes = [NO_HAND * (not 0 <= frame - path.first < len(path.times_s)) for frame in range(len(survey.times_s))]
    findings = _note("hand_bridged", "the hand's path is interpolated over", path.bridged)
    findings += _note("hand_trimmed", "it leaves out", troubles_of(survey.times_s, causes))
    bridged = sum(each.last + 1 - each.first for each in path.bridged) / len(path.times_s)
    if bridged > _MOST_BRIDGED or path.roughness() > _MOST_ROUGH:
        how = f"a finger's length varies by {path.roughness():.0%}, and {bridged:.0%} of the frames are interpolated"
        findings.append(
            Finding(kind="hand_rough", message=f"the tracking is rough: {how}. Film it nearer, or from two sides")
        )
    return findings


def _note(kind: str, what: str, troubles: list[Trouble]) -> list[Finding]:
    return [Finding(kind=kind, message=f"{what} {each}", severity="note") for each in troubles[:20]]


def convert(
    source: Path, store: Store, options: Options, finder: Finder | None = None, masker: Masker = hand_mask
) -> Take:
    """The take appears whole or not at all, and the source is left as it is. The caller has claimed the store."""
    recording, board = open_recording(source, options.cameras), load_board(options.board) if options.board else None
    lab, recorded = _virtual_lab(recording, options.rig), _as_recorded(recording, options.mode)
    if recorded and (board or options.base_at or options.rig or options.frames):
        raise RefusedError("its arm's motion was recorded for one arm at one place. Give --mode continuous or keys")
    if problem := disk.shortage(lab.rig, store.path):
        raise RefusedError(problem)
    survey, path = (
        Survey(recording, Tracker(finder or ModelFinder(options.model), options.hand), masker, options.frames),
        None,
    )
    if recorded:
        motion, findings = recorded
    else:
        survey.path()  # no hand is the first thing to say
        survey.place(board, options.base_at)
        path, scans = survey.path(), functools.partial(survey.scan_near, lab.rig.fence)
        motion, left_out = retarget(Reach(lab), path, scans, options.mode == "keys", options.upright)
        findings = _doubts(survey, path) + _note("hand_trimmed", "it leaves out", left_out)
    about: dict[str, Any] = {"task": "", "operator": "bare hand"}
    drivers = {}
    if isinstance(recording, TakeRecording):
        record = recording.episode.take.record()
        about = {key: recording.episode.summary[key] for key in TEXTS} | {"seed": getattr(record, "seed", None)}
        drivers = {
            each["name"]: each["driver"] for each in record.rig["cameras"] if each["name"] in record.live_cameras
        }
    cameras = [camera_of(s, drivers.get(s.camera, "webcam"), not recording.moves) for s in survey.first_shots]
    about |= {
        "task": options.task or about["task"],
        "findings": findings,
        "hand_source": source.name,
        "hand_options": options.said,
    }
    (store.path / UNFINISHED).mkdir(exist_ok=True)
    with files.waiting_for_lock(store.path / UNFINISHED / ".lock"):  # other workers number their takes too
        take = Take(store.path / UNFINISHED / store.new_take(start_ns := time.time_ns()).path.name)
    take.path.mkdir(parents=True)
    try:
        lab = replace(lab, rig=lab.rig.changed(cameras=tuple(cameras)))
        writing.write_take(take, lab, motion, _robot_video(lab, survey, path, motion), start_ns, about)
        writing.write_hand(take, survey, motion)
        take.path.replace(store.path / take.path.name)
    except BaseException:
        shutil.rmtree(take.path)
        (store.path / take.path.name).rmdir()
        raise
    process(take := Take(store.path / take.path.name))
    return take


def _robot_video(
    lab: Lab, survey: Survey, path: HandPath | None, motion: Motion
) -> Iterator[tuple[float, Shot, Shot | None]]:
    """Each picture with its time, and with its original when that is new."""
    painter, source, at = ArmPainter(lab, survey.first_shots), survey.recording.shots(), -1
    for time_s in np.arange(0, motion.times_s[-1] + 1e-6, 1 / RATE_HZ).tolist():
        joints: Floats = np.array([np.interp(time_s, motion.times_s, each) for each in motion.commands.T])
        frame = round(float(np.interp(time_s, motion.times_s, motion.frames)))
        if is_new := frame > at:
            for _ in range(frame - at):
                originals = [shot.placed(survey.world_from_room) for shot in next(source)]
            at, landmarks_m = frame, path.landmarks_m[frame - path.first] if path else None
            empty = [
                filled(shot, survey.mask(frame, shot, landmarks_m), survey.others(frame, view))
                for view, shot in enumerate(originals)
            ]
        for original, shot in zip(originals, empty, strict=True):
            yield time_s, painter.painted(shot, joints), original if is_new else None
