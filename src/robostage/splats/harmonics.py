"""Real spherical harmonics of degrees 1 to 3, in the order and with the signs of a splat PLY."""

import math
from typing import Any

from robostage.control.compiled import compiled_inner

_A = math.sqrt(3 / 4 / math.pi)
_B, _C = math.sqrt(15 / 4 / math.pi), math.sqrt(5 / 16 / math.pi)
_D, _E, _F, _G = (math.sqrt(each / math.pi) for each in (35 / 32, 105 / 4, 21 / 32, 7 / 16))


@compiled_inner
def harmonics(x: float, y: float, z: float) -> Any:
    """For a unit vector, each one's value and its slopes along x, y and z."""
    flat, ring = x * x - y * y, 5 * z * z - 1
    return (
        (-_A * y, 0.0, -_A, 0.0),
        (_A * z, 0.0, 0.0, _A),
        (-_A * x, -_A, 0.0, 0.0),
        (_B * x * y, _B * y, _B * x, 0.0),
        (-_B * y * z, 0.0, -_B * z, -_B * y),
        (_C * (3 * z * z - 1), 0.0, 0.0, 6 * _C * z),
        (-_B * x * z, -_B * z, 0.0, -_B * x),
        (_B / 2 * flat, _B * x, -_B * y, 0.0),
        (-_D * y * (3 * x * x - y * y), -6 * _D * x * y, -3 * _D * flat, 0.0),
        (_E * x * y * z, _E * y * z, _E * x * z, _E * x * y),
        (-_F * y * ring, 0.0, -_F * ring, -10 * _F * y * z),
        (_G * z * (ring - 2), 0.0, 0.0, 3 * _G * ring),
        (-_F * x * ring, -_F * ring, 0.0, -10 * _F * x * z),
        (_E / 2 * z * flat, _E * x * z, -_E * y * z, _E / 2 * flat),
        (-_D * x * (x * x - 3 * y * y), -3 * _D * flat, 6 * _D * x * y, 0.0),
    )
