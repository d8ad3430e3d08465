"""A stereo network's ONNX file, ready to run."""

import math
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np

from robostage.errors import RefusedError
from robostage.files import share_dir
from robostage.geometry.arrays import Pixels
from robostage.geometry.lens import Lens
from robostage.jobs import threads
from robostage.policy.runtime import Device, open_model
from robostage.stereo import cells
from robostage.stereo.boxes import Box
from robostage.stereo.examples import FIRST_OBJECT, Example, Geometry, Map
from robostage.stored import Stored, parse_stored

Sense = Literal["stereo", "mono", "depth"]
"""What the heads get beside the left image: the matcher's disparity, nothing, or a depth camera's."""
CARD_KEY, SHIPPED = "robostage_stereo", "shipped"
INPUTS = ["left", "right", "levels", "optics", "sensed"]
OUTPUTS = ["disparity", "trust", "masks", "heat", "boxes"]
MULTIPLE_PX, RANGE_SHARE, LEAST_SCORE = 64, 0.2, 0.3
_LEAST_TRUST, _MOST_FOCAL = 0.2, 1.0
_EDGE_LEVELS, _FURTHEST_SHARE = 10, 0.06


class ModelCard(Stored):
    sense: Sense
    has_heads: bool
    labels: list[str]
    width_px: int
    """Of the pictures that the heads learned from."""
    schooling: list[dict[str, Any]]
    """Each run that led to it."""


class Percept(NamedTuple):
    disparity_px: Map
    """NaN where it could not be matched."""
    kinds: Pixels
    """For each pixel: BACKGROUND, ON_SURFACE or FIRST_OBJECT."""
    boxes: list[Box]

    @classmethod
    def labelled(cls, example: Example) -> "Percept":
        """As a faultless model would see it, as far as the example says."""
        blank = np.zeros(example.left.shape[:2], np.uint8)
        disparity_px = blank * np.float32("nan") if example.disparity_px is None else example.disparity_px
        return cls(
            disparity_px, blank if example.owners is None else example.owners.clip(0, FIRST_OBJECT), example.boxes or []
        )


def find_model(name: str | Path) -> Path:
    path = share_dir() / "params/stereo/shipped.onnx" if str(name).lower() == SHIPPED else Path(name).expanduser()
    if not path.is_file():
        raise RefusedError(f"there is no model {name}. Give an ONNX file, or {SHIPPED}")
    return path


def padded[ArrayT: np.ndarray[Any, Any]](image: ArrayT) -> ArrayT:
    bottom, right = (-side % MULTIPLE_PX for side in image.shape[:2])
    made: Any = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
    return made  # type: ignore[no-any-return]


def levels_for(range_px: float) -> Map:
    return np.arange(max(math.ceil(range_px / 2), 4), dtype=np.float32)[::-1].copy()


def optics_of(geometry: Geometry) -> Map:
    focal_px = geometry.lens.focal_px
    return np.array([focal_px, focal_px * geometry.baseline_m], np.float32)


class StereoModel:
    def __init__(self, name: str | Path = SHIPPED, device: Device = "auto") -> None:
        self.path = find_model(name)
        self._session, self.device, self.digest = open_model(self.path, device, threads.cores())
        if (text := self._session.get_modelmeta().custom_metadata_map.get(CARD_KEY)) is None:
            raise RefusedError(f"{self.path} was not made by `robostage stereo train`")
        self.card = parse_stored(text, ModelCard, self.path)

    def require(self, heads: bool) -> None:
        """That it matches pairs, and perhaps that it finds things."""
        if self.card.sense != "stereo":
            raise RefusedError(f"{self.path} was trained with --sense {self.card.sense}, which is only for scoring")
        if heads and not self.card.has_heads:
            raise RefusedError(f"{self.path} only matches. Train its heads with --learn heads --start {self.path}")

    @property
    def range_px(self) -> float:
        """Of the disparities in pictures like those that it learned on."""
        return RANGE_SHARE * self.card.width_px

    def zoom_for(self, lens: Lens) -> float:
        """The heads know things by their size in pixels, so they are shown no finer a picture than they learned on."""
        return min(1.0, _MOST_FOCAL * self.card.width_px / lens.focal_px)

    def run(self, left: Pixels, right: Pixels, range_px: float, optics: Map | None, sensed: Map | None = None) -> Any:
        """The file's outputs, for pictures that are padded."""
        inputs: dict[str, Any] = {
            "left": padded(left),
            "right": padded(right),
            "optics": np.ones(2, np.float32) if optics is None else optics,
        }
        inputs |= {} if sensed is None else {"sensed": padded(sensed).transpose(2, 0, 1)}
        inputs = {name: each[None] for name, each in inputs.items()} | {"levels": levels_for(range_px)}
        made = self._session.run(OUTPUTS, {each.name: inputs[each.name] for each in self._session.get_inputs()})
        return [each[0] for each in made]

    def match(self, left: Pixels, right: Pixels, range_px: float) -> Map:
        """Rows x columns x disparity, and the chance that it is right."""
        return np.dstack(self.run(left, right, range_px, None)[:2])[: left.shape[0], : left.shape[1]]

    def perceive(
        self,
        left: Pixels,
        right: Pixels,
        geometry: Geometry,
        range_px: float,
        least_score: float = LEAST_SCORE,
        sensed: Map | None = None,
    ) -> Percept:
        """`sensed` is for a model that reads a depth camera: rows x columns x its disparity and trust."""
        disparity_px, trust, masks, heat, boxes = self.run(left, right, range_px, optics_of(geometry), sensed)
        height, width = left.shape[:2]
        surface, things = (cv2.resize(each - masks[0], None, fx=2, fy=2)[:height, :width] for each in masks[1:])
        kinds = np.where(things > surface.clip(0), np.uint8(FIRST_OBJECT), surface > 0)
        kinds *= self.card.has_heads
        shown = np.s_[:, : -(-height // cells.CELL_PX), : -(-width // cells.CELL_PX)]
        found = (
            cells.decode(heat[shown], boxes[shown], geometry.lens, self.card.labels, least_score)
            if self.card.labels
            else []
        )
        if sensed is not None:
            return Percept(np.where(sensed[..., 1] > 0, sensed[..., 0], np.float32("nan")), kinds, found)
        return Percept(trusted(disparity_px[:height, :width], trust[:height, :width], left), kinds, found)


def trusted(disparity_px: Map, trust: Map, left: Pixels) -> Map:
    """The network fills in a plain patch from its rim. Far from anything to match, that is only a guess."""
    edges = cv2.Sobel(cv2.blur(left, (3, 3)), cv2.CV_16S, 1, 0)
    side = 2 * round(_FURTHEST_SHARE * max(left.shape)) + 1
    has_edge = np.logical_or.reduce([abs(each) > _EDGE_LEVELS for each in cv2.split(edges)])
    is_near = cv2.boxFilter(has_edge.view(np.uint8), cv2.CV_32S, (side, side), normalize=False) > side / 4
    return np.where(is_near & (trust >= _LEAST_TRUST), disparity_px.clip(0), np.float32("nan"))
