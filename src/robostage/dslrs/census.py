"""Where each of the rig's Canons is at one moment, and whether it can film."""

from collections import defaultdict
from collections.abc import Mapping

from robostage.camera_host.protocol import CameraStatus
from robostage.dslrs.link import HostLink
from robostage.rig.cameras import Camera
from robostage.takes import disk


class Census:
    def __init__(self, links: Mapping[str, HostLink], last_hosts: dict[str, str]) -> None:
        """`last_hosts` says by serial where each camera was last seen, and is brought up to date."""
        self._links, self._last_hosts = links, last_hosts
        self.mirrors = {name: mirror for name, link in links.items() if (mirror := link.mirror)}
        """Of the hosts that are up."""
        self._present: dict[str, list[tuple[str, CameraStatus]]] = defaultdict(list)
        self._absent: dict[str, str] = {}
        self.settling = not all(link.tried for link in links.values())
        """Whether a camera that is nowhere may yet turn up."""
        for name, mirror in self.mirrors.items():
            for camera in mirror.status.cameras:
                self.settling |= camera.state == "connecting"
                if camera.present:
                    self._present[camera.serial].append((name, camera))
                    last_hosts[camera.serial] = name
                elif last_hosts.get(camera.serial, name) == name:
                    self._absent[camera.serial] = camera.problem

    def find(self, serial: str) -> tuple[str, CameraStatus] | None:
        places = self._present.get(serial, [])
        return places[0] if len(places) == 1 else None

    def host_problem(self, host: str) -> str:
        return self._links[host].problem if host in self._links else f"the rig has no host {host}"

    def why_absent(self, serial: str, expected_host: str | None = None) -> str:
        if len(places := self._present.get(serial, [])) > 1:
            return f"{' and '.join(host for host, _ in places)} each have a camera with its serial"
        host = self._last_hosts.get(serial, expected_host)
        problem = host and self.host_problem(host)
        return problem or self._absent.get(serial) or "no host has it, so it may be unplugged, off or asleep"

    def problem(self, camera: Camera) -> str:
        """Why it can't film, which waiting a moment won't mend."""
        assert camera.serial is not None
        if (found := self.find(camera.serial)) is None:
            return self.why_absent(camera.serial, camera.host)
        host, status = found
        if problem := self.host_problem(host) or status.problem:
            return problem
        return card_problem(camera, status) if status.state == "ready" else ""


def card_problem(camera: Camera, status: CameraStatus) -> str:
    if status.card_free_bytes >= disk.ADMITTED_S * disk.movie_bytes_per_s(camera):
        return ""
    return "its card has no room for a minute of film, or is locked or missing"
