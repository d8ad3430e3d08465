"""Type support for tf2_msgs/msg/TFMessage where tf2_msgs is not installed, as on PyPI's ROS builds.

To publish or subscribe, rclpy needs a C structure that gives a type's name, hash and description, and functions that
serialise it. Our nodes hand over serialised bytes, so those functions are never called, and the rest is plain data.
geometry_msgs/Polygon has the same shape, one unbounded sequence. So this module copies Polygon's structures, and
changes the names, the hash and the type of that one member. Other ROS programs see an ordinary /tf.

The layouts are those of Jazzy's rosidl headers, which the `ros` extra pins.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import Polygon, TransformStamped

from robostage.messages.types import typestore

TYPE_NAME = "tf2_msgs/msg/TFMessage"
_SERIALISER = b"rosidl_typesupport_fastrtps_c"
_INTROSPECTION = b"rosidl_typesupport_introspection_c"
_UNBOUNDED_SEQUENCE_OF_NESTED = 145

_Pointer = ctypes.c_void_p
_FindHandle = ctypes.CFUNCTYPE(_Pointer, _Pointer, ctypes.c_char_p)
_Getter = ctypes.CFUNCTYPE(_Pointer, _Pointer)
_immortal: list[object] = []  # C keeps bare pointers to all of it


class _TypeSupport(ctypes.Structure):
    _fields_ = (
        ("identifier", ctypes.c_char_p),
        ("data", _Pointer),
        ("find_handle", _FindHandle),
        ("get_hash", _Getter),
        ("get_description", _Getter),
        ("get_sources", _Getter),
    )


class _Sequence(ctypes.Structure):
    """Also a string."""

    _fields_ = (("data", _Pointer), ("size", ctypes.c_size_t), ("capacity", ctypes.c_size_t))


class _Field(ctypes.Structure):
    _fields_ = (
        ("name", _Sequence),
        ("type_id", ctypes.c_uint8),
        ("capacities", ctypes.c_uint64 * 2),
        ("nested_type_name", _Sequence),
        ("default_value", _Sequence),
    )


class _OneDescription(ctypes.Structure):
    _fields_ = (("type_name", _Sequence), ("fields", _Sequence))


class _Description(ctypes.Structure):
    _fields_ = (("own", _OneDescription), ("referenced", _Sequence))


class _Serialiser(ctypes.Structure):
    _fields_ = (("namespace", ctypes.c_char_p), ("name", ctypes.c_char_p), ("functions", _Pointer * 5))


class _Members(ctypes.Structure):
    _fields_ = (
        ("namespace", ctypes.c_char_p),
        ("name", ctypes.c_char_p),
        ("count_size_and_key", _Pointer * 3),
        ("members", _Pointer),
        ("functions", _Pointer * 2),
    )


class _Member(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type_and_bound", _Pointer * 2),
        ("nested_type_support", _Pointer),
        ("layout_and_functions", _Pointer * 10),
    )


def _address(value: Any) -> int:
    _immortal.append(value)
    return ctypes.addressof(value)


def _string(text: str) -> _Sequence:
    return _Sequence(_address(ctypes.create_string_buffer(text.encode())), len(text), len(text) + 1)


def _copy[StructureT: ctypes.Structure](layout: type[StructureT], address: int) -> StructureT:
    return layout.from_buffer_copy(layout.from_address(address))


def _root_handle(message_class: Any) -> int:
    type(message_class).__import_type_support__()
    unwrap = ctypes.PYFUNCTYPE(_Pointer, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    return int(unwrap(type(message_class)._TYPE_SUPPORT, None))


def _handle(message_class: Any, identifier: bytes) -> int:
    root = _root_handle(message_class)
    return int(_TypeSupport.from_address(root).find_handle(root, identifier))


def _description() -> _Description:
    root = _root_handle(TransformStamped)
    nested = _Description.from_address(_TypeSupport.from_address(root).get_description(root))
    referenced = [nested.own, *(_OneDescription * nested.referenced.size).from_address(nested.referenced.data)]
    referenced.sort(key=lambda description: ctypes.string_at(description.type_name.data))
    field = _Field(_string("transforms"), _UNBOUNDED_SEQUENCE_OF_NESTED, (0, 0), nested.own.type_name, _string(""))
    return _Description(
        _OneDescription(_string(TYPE_NAME), _Sequence(_address(field), 1, 1)),
        _Sequence(_address((_OneDescription * len(referenced))(*referenced)), len(referenced), len(referenced)),
    )


def _constant(value: Any) -> Callable[[int], int]:
    address = _address(value)
    return _Getter(lambda _: address)


@functools.cache
def tf_message_class() -> type:
    """A class that rclpy accepts as the type of a publisher of bytes, or of a raw subscription."""
    serialiser = _copy(_Serialiser, _TypeSupport.from_address(_handle(Polygon, _SERIALISER)).data)
    serialiser.namespace, serialiser.name = b"tf2_msgs::msg", b"TFMessage"
    members = _copy(_Members, _TypeSupport.from_address(_handle(Polygon, _INTROSPECTION)).data)
    member = _copy(_Member, members.members)
    member.name, member.nested_type_support = b"transforms", _handle(TransformStamped, _INTROSPECTION)
    members.namespace, members.name, members.members = b"tf2_msgs__msg", b"TFMessage", _address(member)

    handles: dict[bytes, int] = {}
    versioned_hash = b"\x01" + bytes.fromhex(typestore().hash_rihs01(TYPE_NAME).removeprefix("RIHS01_"))
    functions = (
        _FindHandle(lambda _, identifier: handles.get(identifier)),
        _constant(ctypes.create_string_buffer(versioned_hash)),
        _constant(_description()),
        _constant(_Sequence()),
    )
    for identifier, data in ((_SERIALISER, serialiser), (_INTROSPECTION, members)):
        handle = _copy(_TypeSupport, _handle(Polygon, identifier))  # identifiers are compared by their address
        handle.data = _address(data)
        handle.find_handle, handle.get_hash, handle.get_description, handle.get_sources = functions
        handles[identifier] = _address(handle)

    wrap = ctypes.PYFUNCTYPE(ctypes.py_object, _Pointer, ctypes.c_char_p, _Pointer)(("PyCapsule_New", ctypes.pythonapi))
    root = _address(_TypeSupport(b"rosidl_typesupport_c", None, *functions))
    never_called = ("_CREATE_ROS_MESSAGE", "_CONVERT_FROM_PY", "_CONVERT_TO_PY", "_DESTROY_ROS_MESSAGE")
    attributes = dict.fromkeys(never_called, NotImplemented) | {"_TYPE_SUPPORT": wrap(root, None, None)}
    message_class: type = type("Metaclass_TFMessage", (type,), attributes)("TFMessage", (), {})
    return message_class
