"""Checks of a rig's real cameras, hosts and floodlight. They change no Canon, and never switch the light on."""

import contextlib
import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from robostage.cli.checkup.check import AdviceError, Check
from robostage.devices import camera_feed, canon
from robostage.dslrs import census, download
from robostage.dslrs.client import token_of
from robostage.dslrs.host_light import open_light
from robostage.dslrs.link import HostLink
from robostage.errors import RefusedError
from robostage.rig.cameras import Camera
from robostage.rig.hosts import Host
from robostage.rig.loader import Lab
from robostage.takes import disk

_CONNECT_S = 10.0
_SETTLE_S = 0.3  # for the exposure to take effect
_USABLE_BRIGHTNESS = 15, 200


def checks(lab: Lab, out: Path) -> Iterator[Check]:
    rig = lab.rig
    for camera in rig.live_cameras:
        if not camera.simulated:
            yield f"camera {camera.name}", partial(_live_camera, lab, camera)
    if rig.hosts or rig.canons:
        yield from _host_checks(lab)
    if rig.light and rig.light.driver != "twin":
        yield "light", partial(_light, lab)
    if rig.recording.second_copy:
        yield "second copy", partial(_second_copy, lab, rig.recording.second_copy, out)


def _live_camera(lab: Lab, camera: Camera) -> str:
    frame = camera_feed.first_frame(camera_feed.opener(lab, camera), _SETTLE_S)
    if not _USABLE_BRIGHTNESS[0] < (brightness := frame.rgb.mean()) < _USABLE_BRIGHTNESS[1]:
        fix = "Uncover it, or change its exposure_s or gain"
        raise AdviceError(
            f"it streams, at a mean brightness of {brightness:.0f} in 255, which may hide the flash. {fix}"
        )
    return "streams {}x{}".format(*camera.size_px) + " with depth" * camera.has_depth


def _refuse(problem: str) -> str:
    raise RefusedError(problem)


def _host_checks(lab: Lab) -> Iterator[Check]:
    rig = lab.rig
    if not rig.hosts:
        yield "hosts", partial(_refuse, "the rig has Canons, and no `hosts`. Add those that they are plugged into")
    for host in rig.hosts:
        if host.address is None:
            yield f"host {host.name}", partial(_refuse, "it has no address. Add it under `hosts`")
    try:
        token = token_of(lab)
    except RefusedError as error:
        yield "token", partial(_refuse, str(error))
        return
    links = {host.name: HostLink(host, token, "", lambda: None) for host in rig.hosts if host.address}
    deadline_s = time.monotonic() + _CONNECT_S
    while (seen := census.Census(links, {})).settling and time.monotonic() < deadline_s:
        time.sleep(0.05)
    for link in links.values():
        link.close()
        yield f"host {link.host.name}", partial(_host, lab, link.host, seen)
    for camera in rig.canons:
        yield f"camera {camera.name}", partial(_canon, lab, camera, seen)


def _host(lab: Lab, host: Host, seen: census.Census) -> str:
    if (mirror := seen.mirrors.get(host.name)) is None:
        fix = f"Check that `robostage host` runs there, on {host.address}:{host.port}, with this rig's token"
        raise RefusedError(f"{seen.host_problem(host.name)}. {fix}")
    status, serials = mirror.status, {camera.serial for camera in lab.rig.canons}
    present = [camera for camera in status.cameras if camera.present]
    waiting = [movie for roll in mirror.rolls.values() if not roll.gone for movie in roll.movies]
    found = f"{len(present)} camera(s), {status.spool_free_bytes / 1e9:.1f} GB free, {len(waiting)} movie(s) to fetch"
    faults = [
        f"{c.port}: {c.problem}" for c in status.cameras if not c.serial and c.port.startswith("usb") and c.problem
    ]
    if faults:
        raise RefusedError("; ".join(faults))
    if strangers := [camera.serial for camera in present if camera.serial not in serials]:
        raise AdviceError(f"{found}. The rig doesn't list the serial(s) {', '.join(strangers)}")
    return found


def _canon(lab: Lab, camera: Camera, seen: census.Census) -> str:
    if camera.serial is None:
        raise RefusedError("it has no serial in the rig. Add the 12 digits on its base")
    if problem := seen.problem(camera):
        raise RefusedError(problem)
    found = seen.find(camera.serial)
    assert found is not None
    host, status = found
    if problem := census.card_problem(camera, status):
        raise RefusedError(problem)
    wanted = lab.rig.settings_of(camera)
    for name, offered in status.choices.items():
        if name in wanted and not any(canon.same_label(choice, wanted[name]) for choice in offered):
            raise RefusedError(f"it doesn't offer {name} {wanted[name]}, but {', '.join(offered)}. Is its dial on M?")
    minutes = status.card_free_bytes / disk.movie_bytes_per_s(camera) / 60
    state = f"on {host}, card for {minutes:.0f} minutes, battery {status.battery}"
    if status.battery in ("Low", "25%"):
        raise AdviceError(f"{state}. Give it mains power")
    if camera.host not in (None, host):
        raise AdviceError(f"{state}. It works there, but the rig says {camera.host}")
    if unknown := [name for name in wanted if name not in status.settings]:
        raise AdviceError(f"{state}. Whether it has {', '.join(unknown)} will show at launch")
    if status.warning:
        raise AdviceError(f"{state}, but {status.warning}")
    unset = [name for name, value in wanted.items() if not canon.same_label(status.settings.get(name, ""), value)]
    return state + f". Launch will set its {', '.join(unset)}" * bool(unset)


def _light(lab: Lab) -> str:
    with contextlib.closing(open_light(lab)) as light:
        deadline_s = time.monotonic() + _CONNECT_S
        while light.problem.endswith("yet to answer") and time.monotonic() < deadline_s:
            time.sleep(0.05)
        if problem := light.problem:
            raise RefusedError(problem)
    return "its relay opens, and is off"


def _second_copy(lab: Lab, name: str, out: Path) -> str:
    if not (folder := lab.file(name)).is_dir() or not os.access(folder, os.W_OK):
        raise RefusedError(f"{folder} is not a folder that can be written in. Mount its disk, or make it")
    if folder.resolve() == out.resolve():
        raise RefusedError(f"{folder} is the folder of takes itself. Name one on another disk")
    if download.share_a_disk(folder, next(path for path in (out, *out.parents) if path.exists())):
        raise AdviceError(f"{folder} is on the same disk as the takes. Is its own disk mounted?")
    return f"{folder} has room for {disk.seconds_left(lab.rig, folder) / 60:.0f} minutes of takes"
