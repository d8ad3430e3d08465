"""Finds which takes a recording shows, by their flash codes, and gives each its piece."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from robostage import files
from robostage.dataset import timeline
from robostage.dataset.imports import cards
from robostage.dataset.imports.cards import Recording
from robostage.dataset.index import index_of
from robostage.dataset.processing import locked
from robostage.errors import RefusedError
from robostage.sync import trains
from robostage.sync.take import alignment_path
from robostage.takes.attached import Piece, attached_path, read_attached
from robostage.takes.take import Take

_SPARE_S = 0.5
_SAME_LENGTH_S, _ON_TIME_S, _DRIFT = 0.12, 0.06, 3e-4


class Code(NamedTuple):
    take: Take
    edges: trains.Edges
    duration_s: float


class Match(NamedTuple):
    code: Code
    start_s: float
    """Of the take, in the recording."""
    bursts: frozenset[int]


def code_of(take: Take) -> Code:
    with locked(take):
        index = index_of(take)
    return Code(
        take, timeline.edges_of(index["light"]) or timeline.edges_of(index["noticed"]), take.record().duration_s
    )


def _fit(seen: trains.Edges, expected: trains.Edges, period_s: float) -> float | None:
    """What to add to the take's times to get the recording's."""
    if abs(len(seen) - len(expected)) > 2 or len(seen) < 2:
        return None
    if len(seen) == len(expected) and abs(seen[-1][0] - seen[0][0] - expected[-1][0] + expected[0][0]) > _SAME_LENGTH_S:
        return None
    return -found.offset_s if (found := trains.match(seen, expected, period_s)) else None


def _parts(edges: trains.Edges) -> list[trains.Edges]:
    return [edges[burst.start : burst.stop] for burst in trains.bursts(edges)]


def match(recording: Recording, edges: trains.Edges, codes: Sequence[Code]) -> tuple[list[Match], list[str]]:
    """And in words, each flash that no take has or that several could have.

    One train has few enough codes to recur among thousands of takes, so each of a take's that falls within the
    recording must be there, at its time.
    """
    seen, found = _parts(edges), list[Match]()
    for code in codes:
        own = _parts(code.edges)
        fits = [
            (n, k, s)
            for n, part in enumerate(seen)
            for k, burst in enumerate(own)
            if (s := _fit(part, burst, recording.period_s)) is not None
        ]
        for _, _, start_s in fits:
            agreeing = {k: n for n, k, s in fits if abs(s - start_s) < _ON_TIME_S + _DRIFT * code.duration_s}
            due = {
                k
                for k, burst in enumerate(own)
                if start_s + burst[0][0] > 0.2 and start_s + burst[-1][0] < recording.starts_s[-1] - 0.2
            }
            new = Match(code, start_s, frozenset(agreeing.values()))
            if due <= agreeing.keys() and all(
                (each.code.take, each.bursts) != (code.take, new.bursts) for each in found
            ):
                found.append(new)

    def rivals(one: Match) -> list[Match]:
        others = [each for each in found if each is not one and len(each.bursts) >= len(one.bursts)]
        return [each for each in others if each.bursts & one.bursts or each.code.take is one.code.take]

    sure, problems = [each for each in found if not rivals(each)], []
    for number, part in enumerate(seen):
        names = sorted({each.code.take.path.name for each in found if number in each.bursts})
        if all(number not in each.bursts for each in sure) and (names or len(part) > 3):
            whose = (
                f"could be that of {' or '.join(names[:3])}, at more than one time or place"
                if names
                else "is no take's"
            )
            problems.append(f"its flash at {part[0][0]:.1f} s {whose}")
    return sure, problems


def attach(
    take: Take,
    camera: str,
    recording: Recording,
    found_s: float | None = None,
    start_s: float | None = None,
) -> bool:
    """False if the take has this already. `found_s` is the take's start in the recording, and `start_s` the reverse."""
    record, span_s, covers_s = take.record(), (0.0, math.inf), None
    if found_s is not None:
        span_s = found_s - _SPARE_S, found_s + record.duration_s + _SPARE_S
        covers_s = max(-found_s, 0.0), min(recording.starts_s[-1] - found_s, record.duration_s)
    if camera.lower() in {name.lower() for name in (*record.live_cameras, *record.dslrs)}:
        raise RefusedError(f"{take.path.name} has a camera {camera} of its own. Give another name with --camera")
    with locked(take):
        attached = read_attached(take.path)
        pieces = attached.cameras.setdefault(camera, {})
        if same := [piece for piece in pieces.values() if piece.digest == recording.digest]:
            if start_s is None or same[0].start_s == start_s:
                return False
            same[0].start_s = start_s
        else:
            for other in pieces.values():
                if (
                    covers_s
                    and other.covers_s
                    and min(covers_s[1], other.covers_s[1]) - max(covers_s[0], other.covers_s[0]) > _SPARE_S
                ):
                    same_time = f"{other.sources[0]} shows the same time of {take.path.name} as the camera {camera}"
                    raise RefusedError(f"{same_time}, so this is another's. Import it with a --camera of its own")
            (folder := take.path / "video" / camera).mkdir(parents=True, exist_ok=True)
            name = f"{len(pieces):03}{'.mov' if recording.paths[0].suffix.lower() == '.mov' else '.mp4'}"
            try:
                pieces[name] = Piece(
                    sources=cards.cut(recording, *span_s, folder / name),
                    digest=recording.digest,
                    covers_s=covers_s,
                    start_s=start_s,
                )
            finally:
                files.partial_path(folder / name).unlink(missing_ok=True)
        files.write_whole(attached_path(take.path), attached.model_dump_json(indent=1))
        alignment_path(take).unlink(missing_ok=True)
    return True
