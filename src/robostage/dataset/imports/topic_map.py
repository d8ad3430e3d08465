"""Which of a foreign bag's topics are what: as a file says, or as their types and names suggest."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from pydantic import Field

from robostage.errors import RefusedError
from robostage.rig.fields import RosName, Section
from robostage.rig.schema import MAX_LIVE_CAMERAS
from robostage.rig.typed_yaml import Document, Key

_IMAGES = "Image", "CompressedImage"
_COMMANDS = "JointTrajectory", "JointState", "Float64MultiArray"
_NOT_A_NAME = re.compile(r"cameras|colou?r|rgb|depth|aligned_depth_to_colou?r|image.*|compressed.*|raw")


class CameraTopics(Section):
    color: str
    depth: str | None = None
    """Aligned to colour."""
    info: str | None = None
    latency_s: float = Field(default=0.0, ge=-0.1, le=0.5)
    """How much later its stamps are than its exposures."""
    rate_hz: float | None = Field(default=None, ge=1, le=120)
    """That it was set to. Without it, that of its quickest frames."""


class TopicMap(Section):
    joint_states: tuple[str, ...] | str | None = None
    command: tuple[str, ...] | str | None = None
    command_joints: tuple[str, ...] | None = None
    """The order of a Float64MultiArray."""
    tool_pose: str | None = None
    joints: tuple[str, ...] | dict[str, str] | None = None
    """Those to keep, in order, or each with its new name."""
    cameras: dict[RosName, CameraTopics] | None = Field(default=None, max_length=MAX_LIVE_CAMERAS)

    @property
    def state_topics(self) -> tuple[str, ...]:
        return _several(self.joint_states)

    @property
    def command_topics(self) -> tuple[str, ...]:
        return () if self.command == "none" else _several(self.command)


def _several(topics: tuple[str, ...] | str | None) -> tuple[str, ...]:
    return (topics,) if isinstance(topics, str) else topics or ()


def read_map(path: Path | None, types: Mapping[str, str]) -> TopicMap:
    """`types` has each of the bag's topics. What the file leaves out is guessed, where there is only one way to."""
    document = Document(path, keep_case_under="joints") if path else None
    given, kinds = (
        document.validate(TopicMap) if document else TopicMap(),
        {t: n.rpartition("/")[2] for t, n in types.items()},
    )

    def of_kind(*wanted: str) -> list[str]:
        return sorted(topic for topic, kind in kinds.items() if kind in wanted)

    named: list[tuple[Key, str | None, tuple[str, ...]]] = [(("tool_pose",), given.tool_pose, ("PoseStamped",))]
    named += [(("joint_states",), topic, ("JointState",)) for topic in given.state_topics]
    named += [(("command",), topic, _COMMANDS) for topic in given.command_topics]
    for name, own in (given.cameras or {}).items():
        named += [
            (("cameras", name, k), getattr(own, k), w)
            for k, w in [("color", _IMAGES), ("depth", _IMAGES), ("info", ("CameraInfo",))]
        ]
    for key, topic, wanted in named:
        if document and topic and kinds.get(topic) not in wanted:
            has = f"It has: {', '.join(of_kind(*wanted)) or 'none'}"
            raise RefusedError(document.blame(key, f"the bag has no {' or '.join(wanted)} on {topic}. {has}"))

    def only(key: str, usual: str, topics: list[str]) -> str | None:
        if usual not in topics and len(topics) > 1:
            raise RefusedError(
                f"{key} could be any of {', '.join(topics)}. Say which, as `{key}: TOPIC` in a file for --map"
            )
        return usual if usual in topics else next(iter(topics), None)

    if not (states := given.joint_states or only("joint_states", "/joint_states", of_kind("JointState"))):
        raise RefusedError(
            f"it has no JointState topic, and a take needs one. Its topics are: {', '.join(sorted(types)) or 'none'}"
        )
    command = given.command or only(
        "command", "/arm/command", [t for t in of_kind("JointTrajectory") if t != "/arm/acceleration"]
    )
    cameras = _guess_cameras(of_kind(*_IMAGES)) if given.cameras is None else given.cameras
    infos = {
        n: c.model_copy(update={"info": c.info or _info_beside(c.color, of_kind("CameraInfo"))})
        for n, c in cameras.items()
    }
    return given.model_copy(update={"joint_states": states, "command": command, "cameras": infos})


def _info_beside(image: str, infos: list[str]) -> str | None:
    return next(
        (info for parent in PurePosixPath(image).parents[:2] if (info := str(parent / "camera_info")) in infos), None
    )


def _guess_cameras(images: list[str]) -> dict[str, CameraTopics]:
    def name_of(topic: str) -> str:
        parts = dict.fromkeys(part for part in topic.lower().split("/") if part and not _NOT_A_NAME.fullmatch(part))
        words = "_".join(re.findall("[a-z0-9]+", "_".join(parts)))[:34].rstrip("_")
        return words if words[:1].isalpha() else f"camera_{words}".rstrip("_")

    # Only depth that says it is aligned can share the colour's lens.
    depths = {
        name_of(t): t for t in images if "aligned_depth" in t.lower() or (t.startswith("/cameras/") and "/depth/" in t)
    }
    cameras: dict[str, CameraTopics] = {}
    for topic in (
        t for t in images if "depth" not in t.lower() and t.removesuffix("/compressed") not in set(images) - {t}
    ):
        if (name := name_of(topic)) in cameras:
            raise RefusedError(
                f"{cameras[name].color} and {topic} would both be the camera {name}. Name the cameras in a "
                "file for --map"
            )
        cameras[name] = CameraTopics(color=topic, depth=depths.get(name))
    return cameras
