"""The PLY that splat viewers open."""

from pathlib import Path

import numpy as np

from robostage.media.ply import write_points
from robostage.splats.cloud import Cloud


def write_ply(path: Path, cloud: Cloud) -> None:
    sheens = cloud.sheens.reshape(cloud.size, 3 * cloud.sheens.shape[2])
    wxyz = cloud.wxyz / np.linalg.norm(cloud.wxyz, axis=1, keepdims=True)
    columns = {f"f_dc_{n}": each for n, each in enumerate(cloud.colours.T)}
    columns |= {f"f_rest_{n}": each for n, each in enumerate(sheens.T)} | {"opacity": cloud.logits}
    columns |= {f"scale_{n}": each for n, each in enumerate(cloud.log_scales.T)}
    write_points(path, cloud.means_m, columns | {f"rot_{n}": each for n, each in enumerate(wxyz.T)})
