"""Follows one take's rolls from host to host, until their movies are in the take and off the cards."""

import secrets
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from robostage import files
from robostage.dslrs.census import Census
from robostage.rig.cameras import Camera
from robostage.takes import disk
from robostage.takes.ledger import Entry, Ledger, ledger_path, pending_path
from robostage.takes.rolls import Roll
from robostage.takes.take import Take

_LATE_ARMING_S = 8.0  # longer than a wish stays fresh


@dataclass
class Orders:
    """For each host, by name."""

    adopt: dict[str, list[Roll]] = field(default_factory=lambda: defaultdict(list))
    release: dict[str, list[Roll]] = field(default_factory=lambda: defaultdict(list))


class Custody:
    def __init__(self, take: Take, ledger: Ledger) -> None:
        self.take, self.ledger = take, ledger
        record = take.record()
        self.cameras = {
            c["name"]: Camera.model_validate(c) for c in record.rig["cameras"] if c["name"] in ledger.cameras
        }
        self.duration_s = record.duration_s
        self.unfinished = {name: entry for name, entry in ledger.cameras.items() if entry.hosts}
        self.safe: dict[tuple[str, str], list[Path]] = {}
        """By camera and file, the copies that this process has verified. An earlier process's word is not taken."""
        self.changed = False
        self.open_s = time.monotonic()
        """When the take was last known to be open."""

    @classmethod
    def begin(cls, take: Take, cameras: list[Camera]) -> "Custody":
        ledger_path(take.path).parent.mkdir(exist_ok=True)
        files.sync_to_disk(take.path)
        pending_path(take.path).touch()
        entries = {camera.name: Entry(serial=str(camera.serial)) for camera in cameras}
        custody = cls(take, take.ledger() or Ledger(key=secrets.token_hex(16), cameras=entries))
        custody.changed = True
        return custody

    def save(self) -> None:
        if self.changed:
            files.write_whole(ledger_path(self.take.path), self.ledger.model_dump_json(indent=1))
            self.changed = False

    def finish(self) -> None:
        pending_path(self.take.path).unlink(missing_ok=True)

    def movie_path(self, camera: str, name: str) -> Path:
        return self.take.path / "video" / camera / name

    def listen(self, census: Census) -> None:
        """Take in what the hosts say, and hand each roll to the host that now has its camera."""
        for entry in self.unfinished.values():
            mirror = census.mirrors.get(entry.hosts[-1])
            theirs, ours = mirror and mirror.rolls.get((self.ledger.key, entry.serial)), entry.roll
            if theirs and theirs.handovers == (ours.handovers if ours else 0):
                # The first host to close a roll settles it. Later ones only fetch and delete.
                if not (ours and ours.closed) and theirs != ours and (theirs.closed or not theirs.gone):
                    entry.roll, self.changed = theirs.but(gone=False, cleared=False), True
                    entry.missing = "" if theirs.started else entry.missing
                if theirs.cleared and not entry.cleared:
                    entry.cleared = self.changed = True
            found = census.find(entry.serial)
            if entry.roll and not entry.cleared and found and found[0] != entry.hosts[-1]:
                entry.hosts = [*(host for host in entry.hosts if host != found[0]), found[0]]
                entry.roll, self.changed = entry.roll.but(handovers=entry.roll.handovers + 1), True

    def holders(self, entry: Entry, census: Census) -> dict[str, Roll]:
        """The hosts that are up and still have this roll."""
        roll_id = self.ledger.key, entry.serial
        rolls = {host: census.mirrors[host].rolls.get(roll_id) for host in entry.hosts if host in census.mirrors}
        return {host: roll for host, roll in rolls.items() if roll and not roll.gone}

    def awaits_release(self, entry: Entry, census: Census) -> bool:
        return bool(self.holders(entry, census) or (not entry.cleared and census.find(entry.serial)))

    def order(self, census: Census, orders: Orders, hosts: set[str]) -> None:
        """Only from a saved ledger, so that no host acts on what a crash here could forget."""
        for name, entry in list(self.unfinished.items()):
            owner, holders = entry.hosts[-1], self.holders(entry, census)
            if (roll := entry.roll) is None:
                late = time.monotonic() - self.open_s > _LATE_ARMING_S
                done = late and (owner in census.mirrors or owner not in hosts)
            else:
                cleared = entry.cleared or (roll.closed and not roll.movies)
                done = cleared and not holders and all(h in census.mirrors for h in entry.hosts if h in hosts)
                known = census.mirrors[owner].rolls.get(roll.id) if owner in census.mirrors else roll
                if not cleared and (known is None or known.handovers < roll.handovers):
                    orders.adopt[owner].append(roll)
                if entry.arrived and self.awaits_release(entry, census) and self._is_safe(name, entry):
                    whole = tuple(
                        m for m, file in zip(roll.movies, entry.names, strict=True) if entry.files[file].plays
                    )
                    for host in {*holders, *([] if cleared else [owner])}:
                        orders.release[host].append(roll.but(movies=whole))
            if done:
                del self.unfinished[name]

    def _is_safe(self, camera: str, entry: Entry) -> bool:
        for name, filed in entry.files.items():
            paths = self.safe.get((camera, name), [])
            if not paths or not all(path.exists() and path.stat().st_size == filed.size for path in paths):
                self.safe.pop((camera, name), None)
                return False
        return True

    def owed_bytes(self) -> int:
        """What the take's movies have yet to take of this disk."""
        owed = 0.0
        for camera, entry in self.unfinished.items():
            if entry.roll and entry.roll.closed:
                owed += sum(
                    m.size for m, name in zip(entry.roll.movies, entry.names, strict=True) if name not in entry.files
                )
            elif entry.roll:
                owed += self.duration_s * disk.movie_bytes_per_s(self.cameras[camera])
        return round(owed)
