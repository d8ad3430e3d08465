"""Splatting in plain torch, from the textbook's matrices: every Gaussian at every pixel, in double precision."""

import math

import numpy as np
import torch

from robostage.splats.cloud import Cloud


def random_cloud(count, seed=0, sheens=15, scale_m=0.05, reach_m=0.5):
    random = np.random.default_rng(seed)
    parts = [
        random.uniform(-reach_m, reach_m, (count, 3)),
        random.normal(size=(count, 4)),
        np.log(scale_m) + random.normal(0, 0.6, (count, 3)),
        random.normal(0, 2, count),
        random.normal(size=(count, 3)),
        random.normal(0, 0.2, (count, 3, sheens)),
        random.normal(size=(count, 3)),
        np.zeros(count),
    ]
    return Cloud(*(part.astype(np.float32) for part in parts))


def _harmonics(directions):
    """From Legendre's polynomials, with the Condon-Shortley sign."""
    x, y, z = directions.T
    for degree in range(4):
        for order in range(-degree, degree + 1):
            m = abs(order)
            polynomial = np.polynomial.Legendre.basis(degree).deriv(m).convert(kind=np.polynomial.Polynomial)
            size = math.sqrt((2 * degree + 1) / 4 / math.pi * math.factorial(degree - m) / math.factorial(degree + m))
            around = math.prod([torch.complex(x, y)] * m, start=torch.ones_like(x) + 0j)
            height = sum(value * z**power for power, value in enumerate(polynomial.coef))
            yield (-1) ** m * size * (2**0.5 if m else 1) * height * (around.imag if order < 0 else around.real)


def draw(means, quats, scales, opacities, harmonics, camera_from_world, matrix, width, height, near):
    """As gsplat takes them, so the first pixel's centre is at a half. Also gives the centres in the picture."""
    turn, seen = camera_from_world[:3, :3], means @ camera_from_world[:3, :3].T + camera_from_world[:3, 3]
    w, vector = torch.nn.functional.normalize(quats, dim=1).split([1, 3], 1)
    eye = torch.eye(3, dtype=means.dtype)
    skew = torch.linalg.cross(eye[None], vector[:, None])
    halves = (eye + 2 * w[..., None] * skew + 2 * skew @ skew) * scales[:, None]
    size, focal, centre = means.new_tensor([width, height]), matrix.diag()[:2], matrix[:2, 2]
    tangents = seen[:, :2] / seen[:, 2:]
    held = tangents.clamp((-0.15 * size - centre) / focal, (1.15 * size - centre) / focal)
    jacobian = torch.cat([eye[:2, :2].expand(len(means), 2, 2), -held[..., None]], 2) * focal[:, None]
    flat = jacobian / seen[:, 2, None, None] @ turn @ halves
    inverse, centres = torch.linalg.inv(flat @ flat.mT + 0.3 * eye[:2, :2]), tangents * focal + centre
    away = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1) + 0.5 - centres[:, None]
    alpha = (opacities[:, None] * (-0.5 * ((away @ inverse) * away).sum(-1)).exp()).clamp(max=0.999)
    order = seen[:, 2].argsort()
    alpha = (alpha * (alpha > 1 / 255) * (seen[:, 2:] > near))[order]
    bases = torch.stack(list(_harmonics(torch.nn.functional.normalize(seen @ turn, dim=1))), 1)
    rgb = (0.5 + (bases[:, : harmonics.shape[1], None] * harmonics).sum(1)).clamp(min=0)[order]
    return ((alpha * (1 - alpha).cumprod(0) / (1 - alpha)).T @ rgb).reshape(height, width, 3), away


def draw_cloud(cloud, view):
    matrix = torch.tensor(view.lens.matrix + np.outer([0.5, 0.5, 0], [0, 0, 1]))
    harmonics = torch.cat([cloud.colours[:, None], cloud.sheens.mT], 1)
    shapes = cloud.means_m, cloud.wxyz, cloud.log_scales.exp(), cloud.logits.sigmoid()
    pose = torch.tensor(np.linalg.inv(view.world_from_camera))
    return draw(*shapes, harmonics, pose, matrix, *view.lens.size_px, view.near_m)
