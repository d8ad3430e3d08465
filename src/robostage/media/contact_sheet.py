"""Many views on one labelled page."""

import math
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from robostage.geometry.arrays import DepthMm, Pixels

_CAPTION_HEIGHT, _GAP = 22, 6
_BACKGROUND = 24


def colour_depth(depth_mm: DepthMm) -> Pixels:
    """Near is red, far is blue and invalid is black."""
    valid = depth_mm > 0
    inverse = 1 / np.maximum(depth_mm, 1)
    far, near = np.percentile(inverse[valid], [1, 99]) if valid.any() else (0, 1)
    nearness = np.interp(inverse, [far, near], [20, 245]).astype(np.uint8)
    return np.where(valid[..., None], cv2.applyColorMap(nearness, cv2.COLORMAP_TURBO)[..., ::-1], 0).astype(np.uint8)


def columns_for(count: int) -> int:
    return math.ceil(math.sqrt(count))


def sheet_of(views: Mapping[str, Pixels], tile_width: int = 320) -> Pixels:
    columns, tile_height = columns_for(len(views)), tile_width * 9 // 32 * 2
    cell_width, cell_height = tile_width + _GAP, tile_height + _CAPTION_HEIGHT + _GAP
    shape = (math.ceil(len(views) / columns) * cell_height + _GAP, columns * cell_width + _GAP, 3)
    sheet = np.full(shape, _BACKGROUND, np.uint8)
    for index, (caption, rgb) in enumerate(views.items()):
        left, top = _GAP + index % columns * cell_width, _GAP + index // columns * cell_height
        scale = min(tile_width / rgb.shape[1], tile_height / rgb.shape[0])
        tile = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        left += (tile_width - tile.shape[1]) // 2
        sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
        origin = (left, top + tile_height + 16)
        cv2.putText(sheet, caption, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (230, 230, 230), 1, cv2.LINE_AA)
    return sheet


def write_contact_sheet(path: Path, views: Mapping[str, Pixels]) -> None:
    path.write_bytes(cv2.imencode(path.suffix, sheet_of(views)[..., ::-1])[1].tobytes())
