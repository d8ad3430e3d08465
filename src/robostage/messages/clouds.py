"""Coloured and labelled points, to and from PointCloud2."""

import numpy as np

from robostage.geometry.arrays import Floats, Pixels
from robostage.messages import types as msg

_POINT = np.dtype([("xyz", "<f4", 3), ("bgra", "u1", 4), ("label", "<u4")])
# Colour goes as a float that holds its bytes, which is what rviz and PCL expect.
_FIELDS = [msg.PointField(name, 4 * n, msg.PointField.FLOAT32, 1) for n, name in enumerate(("x", "y", "z", "rgb"))]
_FIELDS.append(msg.PointField("label", 16, msg.PointField.UINT32, 1))


def point_cloud(header: msg.Header, points_m: Floats, rgb: Pixels, labels: Pixels) -> msg.PointCloud2:
    points = np.zeros(len(points_m), _POINT)
    points["xyz"], points["bgra"][:, :3], points["label"] = points_m, rgb[:, ::-1], labels
    size = _POINT.itemsize
    return msg.PointCloud2(
        header, 1, len(points), _FIELDS, False, size, size * len(points), points.view(np.uint8), True
    )


def points_of(cloud: msg.PointCloud2) -> tuple[Floats, Pixels]:
    """And their labels, of a cloud that `point_cloud` made."""
    points = np.frombuffer(cloud.data, _POINT)
    return points["xyz"].astype(float), points["label"].astype(np.uint8)
