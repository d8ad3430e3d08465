"""Points as binary PLY."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from robostage import files


def write_points(path: Path, points_m: Any, more: Mapping[str, Any]) -> None:
    """Columns of bytes stay bytes. The normals are zero, and are there because splatting code reads them."""
    columns = dict(zip(("x", "y", "z", "nx", "ny", "nz"), np.pad(points_m, [(0, 0), (0, 3)]).T, strict=True)) | dict(
        more
    )
    kinds = {name: ("uchar", "u1") if each.dtype == np.uint8 else ("float", "<f4") for name, each in columns.items()}
    properties = "".join(f"property {kind} {name}\n" for name, (kind, _) in kinds.items())
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points_m)}\n{properties}end_header\n"
    rows = np.rec.fromarrays(list(columns.values()), dtype=[(name, code) for name, (_, code) in kinds.items()])
    files.partial_path(path).write_bytes(header.encode() + rows.tobytes())
    files.partial_path(path).replace(path)


def write_coloured_points(path: Path, points_m: Any, rgb: Any) -> None:
    write_points(path, points_m, dict(zip(("red", "green", "blue"), rgb.T, strict=True)))
