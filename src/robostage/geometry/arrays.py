"""Names for the arrays that cross module boundaries."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Pixels = NDArray[np.uint8]
"""Rows x columns x RGB, or rows x columns of grey."""
DepthMm = NDArray[np.uint16]
"""Distance along the optical axis. Zero is invalid."""
