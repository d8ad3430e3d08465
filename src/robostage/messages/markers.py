"""Plain shapes for a viewer to draw, to and from markers."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from robostage.geometry.arrays import Floats
from robostage.messages import motion
from robostage.messages import types as msg

_TYPES = {"box": msg.Marker.CUBE, "sphere": msg.Marker.SPHERE, "cylinder": msg.Marker.CYLINDER}
_TYPES["lines"] = msg.Marker.LINE_LIST
_NO_BYTES = np.empty(0, np.uint8)
_KINDS = {number: kind for kind, number in _TYPES.items()}

Key = tuple[str, int]
"""A marker's namespace and id."""


class Mark(NamedTuple):
    kind: str
    """box, sphere, cylinder or lines."""
    world_from_mark: Floats
    size_m: tuple[float, ...]
    """Whole lengths along x, y and z. The first is the width of lines."""
    rgba: tuple[float, ...]
    ends_m: tuple[tuple[float, ...], ...] = ()
    """Of lines, in pairs."""


def marker_array(stamp_ns: int, frame: str, marks: Iterable[tuple[Key, Mark]], lifetime_ns: int) -> msg.MarkerArray:
    unused = {
        "action": msg.Marker.ADD,
        "frame_locked": False,
        "colors": [],
        "texture_resource": "",
        "texture": msg.CompressedImage(msg.header(0), "", _NO_BYTES),
        "uv_coordinates": [],
        "text": "",
        "mesh_resource": "",
        "mesh_file": msg.MeshFile("", _NO_BYTES),
        "mesh_use_embedded_materials": False,
    }
    return msg.MarkerArray(
        [
            msg.Marker(  # type: ignore[misc]
                header=msg.header(stamp_ns, frame),
                ns=namespace,
                id=number,
                type=_TYPES[mark.kind],
                pose=motion.pose_stamped(stamp_ns, frame, mark.world_from_mark).pose,
                scale=msg.Vector3(*mark.size_m),
                color=msg.ColorRGBA(*mark.rgba),
                lifetime=msg.Duration(*divmod(lifetime_ns, msg.NS_PER_S)),
                points=[msg.Point(*end_m) for end_m in mark.ends_m],
                **unused,  # type: ignore[arg-type]
            )
            for (namespace, number), mark in marks
        ]
    )


def replacing(stamp_ns: int, frame: str, marks: Iterable[tuple[Key, Mark]], lifetime_ns: int) -> msg.MarkerArray:
    """It starts by deleting the topic's earlier markers, and so has a stamp even when there is nothing to draw."""
    message = marker_array(
        stamp_ns, frame, [(("", 0), Mark("box", np.eye(4), (0, 0, 0), (0, 0, 0, 0))), *marks], lifetime_ns
    )
    message.markers[0].action = msg.Marker.DELETEALL
    return message


def marks_of(message: msg.MarkerArray) -> dict[Key, tuple[Mark, float]]:
    """Each with its lifetime in seconds."""
    return {
        (each.ns, each.id): (
            Mark(
                _KINDS[each.type],
                motion.matrix_of(each.pose.position, each.pose.orientation),
                (each.scale.x, each.scale.y, each.scale.z),
                (each.color.r, each.color.g, each.color.b, each.color.a),
                tuple((point.x, point.y, point.z) for point in each.points),
            ),
            msg.to_ns(each.lifetime) / 1e9,
        )
        for each in message.markers
        if each.type in _KINDS and each.action == msg.Marker.ADD
    }
