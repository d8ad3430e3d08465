"""Makes a take of a rosbag2 that another tool recorded."""

import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from rosbags.interfaces import Connection
from rosbags.rosbag2 import Reader
from rosbags.serde import SerdeError

from robostage.dataset.imports.conversion import Converter
from robostage.dataset.imports.topic_map import TopicMap, read_map
from robostage.errors import RefusedError
from robostage.messages import topics
from robostage.messages import types as msg
from robostage.messages.bag_reader import open_bag, read_messages
from robostage.messages.bag_writer import BagWriter
from robostage.rig.calibration import Calibrated, Calibration, check_fit
from robostage.rig.loader import Lab
from robostage.rig.schema import Rig
from robostage.rig.urdf import WORLD
from robostage.stored import Finding
from robostage.takes import calibrations
from robostage.takes.store import Store
from robostage.takes.take import Record, Take

_FIRST_STATES, _MOST_JOINTS = 500, 200
_FLUSH_NS = 100_000_000


def is_bag(path: Path) -> bool:
    return (path / "metadata.yaml").is_file() or (path.suffix in (".mcap", ".db3") and path.is_file())


def identity_of(path: Path) -> tuple[int, str]:
    """When it starts, and a digest that a copy shares."""
    with open_bag(path) as bag:
        counts = sorted((connection.topic, connection.msgcount) for connection in bag.connections)
        return bag.start_time, xxhash.xxh3_64_hexdigest(repr((bag.start_time, bag.end_time, counts)).encode())


def mark_of(digest: str, map_path: Path | None, lab: Lab | None) -> str:
    """Of a bag, and of how it is read."""
    how = (map_path.read_bytes() if map_path else b"") + (lab.rig.model_dump_json().encode() if lab else b"")
    return f"{digest} {xxhash.xxh3_64_hexdigest(how)}"


def _decoded(bag: Reader, names: Any) -> Iterator[tuple[Connection, int, Any]]:
    for connection, time_ns, data in read_messages(bag, [c for c in bag.connections if c.topic in names]):
        try:
            yield connection, time_ns, msg.deserialise(data, connection.msgtype)
        except SerdeError as error:
            raise RefusedError(f"a message on {connection.topic} is not a standard {connection.msgtype}") from error


def _joints(bag: Reader, plan: TopicMap, lab: Lab | None) -> dict[str, str]:
    """Each kept joint's new name."""
    firsts = (itertools.islice(_decoded(bag, [topic]), _FIRST_STATES) for topic in plan.state_topics)
    seen = list(
        dict.fromkeys(name for own in firsts for *_, state in own for name in state.name[: len(state.position)])
    )
    wanted = plan.joints or (lab.robot.joint_names if lab else seen)
    joints = dict(wanted) if isinstance(wanted, dict) else {name: name for name in wanted}
    if lacking := [name for name in joints if name not in seen]:
        raise RefusedError(
            f"it has no joint {lacking[0]}. Its joints are: {', '.join(seen)}. Name them under `joints` in a "
            "file for --map"
        )
    if not 0 < len(set(joints.values())) == len(joints) <= _MOST_JOINTS:
        raise RefusedError(f"a take has 1 to {_MOST_JOINTS} joints, each with a name of its own")
    if lab:
        if sorted(joints.values()) != sorted(lab.robot.joint_names):
            raise RefusedError(f"the rig's joints are {', '.join(lab.robot.joint_names)}, and the map gives others")
        joints = dict(sorted(joints.items(), key=lambda each: lab.robot.joint_names.index(each[1])))
    return joints


def import_bag(
    path: Path, store: Store, map_path: Path | None, lab: Lab | None, texts: dict[str, Any]
) -> tuple[Take, list[str]]:
    """It appears whole or not at all. Also returns the topics that were left out."""
    work = Take(store.path / ".importing")
    shutil.rmtree(work.path, ignore_errors=True)
    work.path.mkdir()
    try:
        with open_bag(path) as bag:
            plan = read_map(map_path, {c.topic: c.msgtype for c in bag.connections if c.msgcount})
            joints = _joints(bag, plan, lab)
            converter = Converter(plan, joints)
            start_ns, end_ns = _convert(bag, converter, BagWriter(work.bag), lab)
            unused = sorted({c.topic for c in bag.connections if c.msgcount} - set(converter.readers))
        rig, calibration = _rig(plan, converter, lab)
        take = store.new_take(start_ns)
        described: dict[str, Any] = {
            "rig": rig.model_dump(mode="json"),
            "calibration": calibration.brief(),
            "dslrs": [],
        }
        described |= {"joint_names": list(joints.values()), "live_cameras": [camera.name for camera in rig.cameras]}
        described |= {
            "imported": mark_of(identity_of(path)[1], map_path, lab),
            "findings": list(_findings(plan, converter)),
        }
        work.save(
            Record(
                id=take.path.name,
                status="complete",
                start_ns=start_ns,
                duration_s=(end_ns - start_ns) / 1e9,
                **described,
                **texts,
            )
        )
        work.relabel()
        if calibration.references:
            calibrations.add(work.path, calibration, as_recorded=True)
        work.path.replace(take.path)
        return take, unused
    finally:
        shutil.rmtree(work.path, ignore_errors=True)


def _convert(bag: Reader, converter: Converter, writer: BagWriter, lab: Lab | None) -> tuple[int, int]:
    known, start_ns, flushed_ns, end_ns = set[str](), 0, 0, 0
    try:
        for connection, end_ns, message in _decoded(bag, converter.readers):
            outputs = converter.convert(connection.topic, end_ns, message)
            if not known and outputs:
                start_ns = end_ns
                outputs += [(topics.ROBOT_DESCRIPTION, end_ns, msg.String(lab.robot.xml))] if lab else []
            for topic, time_ns, output in outputs:
                if topic.name not in known:
                    known.add(topic.name)
                    writer.add_topic(topic.name, topic.type_name, [])
                writer.write(topic.name, time_ns, msg.serialise(output))
            if end_ns - flushed_ns > _FLUSH_NS:  # small chunks keep a seek cheap
                flushed_ns = end_ns
                writer.flush()
        writer.flush()
    finally:
        writer.finish()
    if topics.JOINT_STATES.name not in known:
        raise RefusedError("no joint state in it has a position for every joint")
    return start_ns, end_ns


def _rig(plan: TopicMap, converter: Converter, lab: Lab | None) -> tuple[Rig, Calibration]:
    """A take needs a rig. This one has the bag's cameras, and stands for nothing that could be launched."""
    declared = {camera.name: camera for camera in lab.rig.all_cameras} if lab else {}
    cameras = []
    for name, own in (plan.cameras or {}).items():
        if name not in converter.sizes_px:
            raise RefusedError(
                f"no image on {own.color} can be decoded: only raw, JPEG and PNG can. To leave it out, list "
                "the other `cameras` in a file for --map"
            )
        periods_s = np.diff(np.unique(converter.stamps_ns[name])) / 1e9
        usual_s = periods_s[periods_s < 1.4 * np.percentile(periods_s, 40)].mean() if len(periods_s) else 1.0
        camera: dict[str, Any] = {"name": name, "driver": "realsense" if own.depth else "webcam", "exposure_s": "auto"}
        camera |= {"link": declared[name].link if name in declared else WORLD, "latency_s": own.latency_s}
        even_px = np.clip(np.add(converter.sizes_px[name], 1) // 2 * 2, 16, 4096).tolist()
        cameras.append(
            camera | {"size_px": even_px, "rate_hz": own.rate_hz or float(np.clip(round(1 / usual_s, 2), 1, 120))}
        )
    arm = {"driver": "xarm", "home_rad": [], "urdf": lab.rig.arm.urdf if lab else ""}
    rig = Rig.model_validate({"arm": arm, "fence": {"min": [-10] * 3, "max": [10] * 3}, "cameras": cameras})
    for name in list(converter.lenses):
        if converter.lenses[name].size_px != converter.sizes_px[name]:
            converter.notes[f"the camera info of {name} is for another size of image, so it has no lens"] = None
            del converter.lenses[name]
    lenses = {c.name: Calibrated.of(lens, link=c.link) for c in rig.cameras if (lens := converter.lenses.get(c.name))}
    calibration = Calibration(source="imported", anchored=False, cameras=lenses)
    if lab and lab.measured:
        check_fit(lab.measured, rig.cameras)
        calibration = lab.measured.filled_from(calibration)
    elif lab:
        known = lab.calibration().cameras
        placed = {n: known[n].moved(known[n].mount, converter.lenses.get(n)) for n in converter.sizes_px if n in known}
        calibration = Calibration(source="rig", cameras=lenses | placed)
    return rig, calibration


def _findings(plan: TopicMap, converter: Converter) -> Iterator[Finding]:
    for topic, count in (+converter.restamped).items():
        message = f"{count} stamps on {topic} were seconds from when they arrived, so the arrivals are used"
        yield Finding(kind="restamped", message=message, severity="note")
    for topic, count in converter.unreadable.items():
        yield Finding(kind="corrupt", message=f"{count} messages on {topic} could not be read")
    yield from (Finding(kind="assumed", message=note, severity="note") for note in converter.notes)
    if plan.command_topics and converter.uncommanded:
        message = f"nothing commands {', '.join(converter.uncommanded)}, so the measured position stands in"
        yield Finding(kind="uncommanded", message=message, severity="note")
