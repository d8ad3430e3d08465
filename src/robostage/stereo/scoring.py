"""How well a model does on labelled pairs: disparity error, mask IoU, and mean average precision."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

import cv2
import numpy as np

from robostage.stereo import active_depth, pairs
from robostage.stereo.boxes import Box, iou_2d, iou_3d
from robostage.stereo.examples import FIRST_OBJECT, ON_SURFACE, Example, Map
from robostage.stereo.model import LEAST_SCORE, Percept, StereoModel

WRONG_PX = 2.0
ANY_LABEL = ""
"""Of a faint box in which nothing counts."""
_DOUBTFUL = 0.05
_MEASURES = {"map_2d": (iou_2d, 0.5), "map_3d": (iou_3d, 0.25)}
type Frame = tuple[Sequence[Box], Sequence[Box]]
"""What was found in a picture, and what is there."""


def wrong_share(disparity_px: Map, true_px: Map) -> float:
    """Of the pixels whose truth is known. One that is invalid is wrong."""
    return float(np.mean(~(abs(disparity_px - true_px) <= WRONG_PX)[np.isfinite(true_px)]))


def _is_excused(found: Box, faint: Box) -> bool:
    middle_px = (found.bounds_px[:2] + found.bounds_px[2:]) / 2
    is_inside = ((faint.bounds_px[:2] <= middle_px) & (middle_px <= faint.bounds_px[2:])).all()
    return bool(is_inside) if faint.label == ANY_LABEL else faint.label == found.label and iou_2d(found, faint) > 0.3


def average_precision(frames: Sequence[Frame], label: str, iou: Callable[[Box, Box], float], least_iou: float) -> float:
    """The area under the envelope of precision against recall. Each true box is found once, by the surest."""
    ranked, wanted = [], 0
    for found, true in frames:
        left = [box for box in true if box.label == label and not box.is_faint]
        wanted += len(left)
        for box in sorted((box for box in found if box.label == label), key=lambda box: -box.score):
            overlaps = [iou(box, each) for each in left]
            if is_right := max(overlaps, default=0) >= least_iou:
                del left[int(np.argmax(overlaps))]
            if is_right or not any(_is_excused(box, each) for each in true if each.is_faint):
                ranked.append((-box.score, is_right))
    rights = np.array([is_right for _, is_right in sorted(ranked)], float)
    precisions = np.maximum.accumulate((rights.cumsum() / np.arange(1, len(rights) + 1))[::-1])[::-1]
    return float(precisions @ rights / wanted)


def perceive(model: StereoModel, example: Example, number: int, least_score: float) -> Percept:
    """In the example's own pixels, whatever size the heads are shown."""
    left, right, geometry = example[:3]
    if geometry is None or not model.card.has_heads:
        return Percept(pairs.disparity(model, left, right, checks=False), np.zeros(left.shape[:2], np.uint8), [])
    sensed = active_depth.sensed(example, np.random.default_rng(number)) if model.card.sense == "depth" else None
    zoom = 1.0 if left.shape[1] <= model.card.width_px else model.zoom_for(geometry.lens)
    size_px = round(left.shape[1] * zoom), round(left.shape[0] * zoom)
    small = [np.asarray(cv2.resize(each, size_px, interpolation=cv2.INTER_AREA), np.uint8) for each in (left, right)]
    if sensed is not None:
        sensed = (cv2.resize(sensed, size_px, interpolation=cv2.INTER_NEAREST_EXACT) * (zoom, 1)).astype(np.float32)
    shown = geometry._replace(lens=geometry.lens.resized(size_px))
    seen = model.perceive(small[0], small[1], shown, model.range_px, least_score, sensed)
    if zoom == 1:
        return seen
    return Percept(
        pairs.disparity(model, left, right, checks=False)
        if model.card.sense == "stereo"
        else left[..., 0] * np.float32("nan"),
        np.asarray(cv2.resize(seen.kinds, left.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT), np.uint8),
        [box._replace(bounds_px=(box.bounds_px + 0.5) / zoom - 0.5) for box in seen.boxes],
    )


def score(model: StereoModel, examples: Iterable[Example]) -> dict[str, float]:
    """Only those figures for which the pairs have labels, and the model has outputs."""
    sums, frames, count = defaultdict[str, np.typing.NDArray[np.float64]](lambda: np.zeros(2)), list[Frame](), 0
    for count, example in enumerate(examples, 1):
        seen = perceive(model, example, count, _DOUBTFUL)
        if (true_px := example.disparity_px) is not None and model.card.sense != "mono" and np.isfinite(true_px).any():
            errors_px = abs(seen.disparity_px - true_px)[np.isfinite(true_px)]
            sums["disparity_wrong"] += np.array([wrong_share(seen.disparity_px, true_px), 1]) * errors_px.size
            sums["disparity_invalid"] += np.isnan(errors_px).sum(), errors_px.size
            sums["disparity_error_px"] += np.nansum(errors_px), np.isfinite(errors_px).sum()
        if example.owners is not None and model.card.has_heads:
            for name, kind in ("surface_iou", ON_SURFACE), ("object_iou", FIRST_OBJECT):
                made, true = seen.kinds == kind, np.minimum(example.owners, FIRST_OBJECT) == kind
                sums[name] += (made & true).sum(), (made | true).sum()
        if example.boxes is not None and example.geometry:
            frames.append((seen.boxes, example.boxes))
    scores = {"pairs": count} | {name: float(part / whole) for name, (part, whole) in sums.items() if whole}
    counts = Counter(
        box.label for _, true in frames for box in true if not box.is_faint and box.label in model.card.labels
    )
    if (
        not counts
        and model.card.has_heads
        and (others := sorted({box.label for _, true in frames for box in true} - {ANY_LABEL}))
    ):
        print(
            f"No boxes are scored: {model.path.name} knows {model.card.labels}, and these are {others}", file=sys.stderr
        )
    if counts:
        scores["objects"] = counts.total()
        for name, measure in _MEASURES.items():
            scores[name] = float(np.mean([average_precision(frames, label, *measure) for label in counts]))
        for finish in sorted({box.finish for _, true in frames for box in true if not box.is_faint} - {""}):
            found = [
                any(each.score >= LEAST_SCORE and iou_3d(each, box) >= _MEASURES["map_3d"][1] for each in made)
                for made, true in frames
                for box in true
                if box.finish == finish and not box.is_faint
            ]
            scores[f"recall_3d_{finish}"] = float(np.mean(found))
    return scores
