"""A take's cameras as a recording."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from robostage.dataset.episode import Episode
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.hands.recording import MOST_CAMERAS, RATE_HZ, Recording, Shot, reframer_for
from robostage.messages import motion, topics
from robostage.messages.bag_reader import open_bag
from robostage.messages.health import Level, health_by_node
from robostage.rig.urdf import WORLD
from robostage.takes.timed import read_timed


class TakeRecording(Recording):
    def __init__(self, path: Path, cameras: Sequence[str] = (), with_riders: bool = False) -> None:
        """Without `cameras`, those that recorded depth, or the first few. One on the arm needs `with_riders`."""
        self.path, self.episode = path, (episode := Episode(path, RATE_HZ, nearest=not with_riders))
        self.times_s, self.is_anchored = episode.times_s, episode.calibration.anchored
        self.check_length()
        self.moves = any(episode.roams(name) for name in episode.cameras)
        usable = [n for n in episode.cameras if with_riders or episode.roams(n) or not episode.rides(n)]
        self.cameras = (
            list(dict.fromkeys(cameras))
            or [n for n in usable if episode.has_recorded_depth(n)][:MOST_CAMERAS]
            or usable[:MOST_CAMERAS]
        )
        if not 1 <= len(self.cameras) <= MOST_CAMERAS:
            raise RefusedError(f"{path}: it takes from 1 to {MOST_CAMERAS} cameras that stand still")
        lenses = {name: lens for name in self.cameras if (lens := episode.lens(name))}
        if lacking := [name for name in self.cameras if name not in lenses]:
            episode.size_px(lacking[0])  # which refuses a name that the take lacks
            raise RefusedError(f"{path}: {lacking[0]} has no calibrated lens. `robostage calibrate` measures one")
        self._reframers = {name: reframer_for(lens) for name, lens in lenses.items()}
        self._poses = {name: pose for name in self.cameras if (pose := episode.world_from_camera(name)) is not None}
        if not self._poses:  # one camera alone needs no pose
            self.cameras, placed = self.cameras[:1], self._as_placed_live(self.cameras[0])
            self._poses[self.cameras[0]] = np.broadcast_to(
                np.eye(4) if placed is None else placed, (len(episode), 4, 4)
            )
            self.is_anchored = placed is not None
        elif lacking := [name for name in cameras if name not in self._poses]:
            raise RefusedError(f"{path}: {lacking[0]} has no pose. `robostage calibrate` measures one")
        self.cameras = [name for name in self.cameras if name in self._poses]

    def _as_placed_live(self, camera: str) -> Floats | None:
        with open_bag(self.episode.take.bag) as bag:
            messages = read_timed(bag, self.episode.take.record(), [topics.TF_STATIC.name])
            edges = {(parent, child): pose for *_, each in messages for parent, child, pose in motion.edges_of(each)}
        return edges.get((WORLD, f"{camera}_optical_frame"))

    def live_reports(self) -> list[tuple[float, str]]:
        """What kept the arm from following the hand at each time, if the take is of `launch hands`."""
        with open_bag(self.episode.take.bag) as bag:
            messages = read_timed(bag, self.episode.take.record(), [topics.DIAGNOSTICS.name])
            own = [(time_s, health) for _, time_s, each in messages if (health := health_by_node(each).get("hands"))]
        return [(time_s, each.message * (each.level > Level.OK and each["mode"] == "hand")) for time_s, each in own]

    def shots_at(self, row: int) -> list[Shot]:
        episode, shots = self.episode, []
        for name in self.cameras:
            reframer = self._reframers[name]
            depth_mm = (
                reframer.depth(episode.depth(name, row).pixels.astype(np.uint16)) if episode.has_depth(name) else None
            )
            shots.append(
                Shot(name, reframer.lens, self._poses[name][row], reframer.rgb(episode.picture(name, row)), depth_mm)
            )
        return shots

    def shots(self) -> Iterator[list[Shot]]:
        with self.episode:
            yield from map(self.shots_at, range(len(self.times_s)))
