"""A take's live cameras and its light sensor, as views of the light on the robot's clock."""

from collections.abc import Mapping, Sequence

import numpy as np

from robostage.geometry.arrays import Floats
from robostage.geometry.lens import Lens
from robostage.media.luma import Samples, grid_of
from robostage.rig.cameras import Camera
from robostage.rig.frames import world_from_links
from robostage.rig.urdf import TOOL, WORLD
from robostage.sync import edges, flashes, latency, tracks, trains
from robostage.sync.clocks import Shutter, View, rough_edges
from robostage.sync.clues import Clues
from robostage.sync.steps import find_steps

_UNKNOWN_LATENCY_S = latency.USUAL_S, 0.05
_DECLARED_LATENCY_S = 0.002
_STAMP_DRIFT = 1e-6
_BEFORE_S, _AFTER_S = 0.3, 0.7


def lit_spans(expected: trains.Edges) -> list[tuple[float, float]]:
    return [(expected[burst[0]][0] - _BEFORE_S, expected[burst[-1]][0] + _AFTER_S) for burst in trains.bursts(expected)]


def camera_views(clues: Clues, cameras: Sequence[Camera], expected: trains.Edges) -> list[View]:
    """One for each camera. One that saw no flash has only its stamps."""
    runs: dict[str, list[edges.Run]] = {camera.name: [] for camera in cameras}
    for span_s in lit_spans(expected) if cameras else ():
        for name, frames in clues.frames(*span_s).items():
            samples = Samples.of((time_s, grid_of(grey)) for time_s, grey in frames)
            if name in runs and (steps := flashes.strong(find_steps(samples))):
                runs[name].append((samples, steps))
    views = []
    for camera in cameras:
        mean_s, deviation_s = (
            _UNKNOWN_LATENCY_S if camera.latency_s is None else (camera.latency_s, _DECLARED_LATENCY_S)
        )
        view = View(None, [], (-mean_s, deviation_s), Shutter(None, camera.exposure_s), _STAMP_DRIFT)
        if runs[camera.name] and (sighting := edges.measure(runs[camera.name])[0]).edges:
            found = trains.match(rough_edges(sighting), expected, sighting.period_s, strays=4)
            if found and abs(found.offset_s) < _AFTER_S:
                view.sighting, view.edges = sighting.only(found.pairs), list(found.pairs.values())
        views.append(view)
    return views


def sensor_view(readings: Floats, expected: trains.Edges) -> View | None:
    """Of a photodiode whose stamps are when it measured. Each edge is where it crosses half way."""
    found, numbers = [], []
    for number, (time_s, on) in enumerate(expected):
        end_s = min(time_s + _AFTER_S, expected[number + 1][0] + 0.1 if number + 1 < len(expected) else np.inf)
        times_s, lux = readings[(readings[:, 0] > time_s - 0.12) & (readings[:, 0] < end_s)].T
        if len(lux) < 5 or lux.max() < 1.2 * lux.min():
            continue
        shares = (lux - lux.min()) / np.ptp(lux) if on else (lux.max() - lux) / np.ptp(lux)
        crossings = np.flatnonzero((shares[:-1] < 0.5) & (shares[1:] >= 0.5))
        if len(crossings) == 1:
            pair = slice(crossings[0], crossings[0] + 2)
            crossed_s = float(np.interp(0.5, shares[pair], times_s[pair])), float(np.ptp(times_s[pair])) / 3
            found.append(edges.Edge(on, [], None, None, crossed_s))
            numbers.append(number)
    if not found:
        return None
    return View(edges.Sighting(found, 0.01, None, 0.0, 0.0, False, 0.0), numbers, (0.0, 1e-4), drift=_STAMP_DRIFT / 100)


def latencies(
    clues: Clues, cameras: Sequence[Camera], readouts_s: Mapping[str, float], expected: trains.Edges
) -> dict[str, latency.Latency]:
    """Of the cameras whose pictures the arm moves enough. A readout is negative if it runs from the bottom up."""
    if clues.robot is None or not (starts_s := latency.lively_segments(clues.joints, lit_spans(expected))):
        return {}
    followed: dict[str, list[tuple[Floats, Floats, tuple[int, ...]]]] = {camera.name: [] for camera in cameras}
    for start_s in starts_s:
        for name, frames in clues.frames(start_s, start_s + latency.SEGMENT_S).items():
            if name in followed and len(frames) > 4:
                stamps_s, greys = zip(*frames, strict=True)
                followed[name].append((tracks.track(greys), np.array(stamps_s), greys[0].shape))
    near = np.abs(clues.joints.times_s[:, None] - starts_s - latency.SEGMENT_S / 2).min(axis=1) < latency.SEGMENT_S
    times_s, unique = np.unique(clues.joints.times_s[near], return_index=True)
    world_from = world_from_links(clues.robot, clues.joints.values[near][unique])
    measured = {}
    for camera in cameras:
        if not followed[camera.name] or not (lens := clues.lens(camera.name)):
            continue
        if (mount := clues.mount(camera.name)) is None and camera.link != WORLD:
            continue
        rides = clues.robot.moves(camera.link) > 0
        carriers = [WORLD] if rides else [joint.child for joint in clues.robot.arm_joints[1:]]
        mounts = [np.linalg.inv(world_from[camera.link]) @ world_from[carrier] for carrier in carriers]
        corners = _as_rays(followed[camera.name], lens, readouts_s.get(camera.name, 0.0))
        centre_m = world_from[TOOL][:, :3, 3].mean(axis=0)
        if found := latency.measure_latency(corners, times_s, mounts, mount, centre_m):
            measured[camera.name] = found
    return measured


def _as_rays(segments: list[tuple[Floats, Floats, tuple[int, ...]]], lens: Lens, readout_s: float) -> latency.Tracks:
    rows, columns = segments[0][2]
    frames, shrink = max(len(stamps_s) for _, stamps_s, _ in segments), lens.size_px[0] / columns
    pixels = np.concatenate(
        [np.pad(p, [(0, 0), (0, frames - p.shape[1]), (0, 0)], constant_values=np.nan) for p, *_ in segments]
    )
    stamps_s = np.concatenate([np.tile(np.pad(s, (0, frames - len(s)), "edge"), (len(p), 1)) for p, s, _ in segments])
    stamps_s += readout_s * np.nan_to_num((pixels[..., 1] + 0.5) / rows - 0.5)
    rays = lens.rays((pixels + 0.5) * shrink - 0.5)
    numbers = np.concatenate([np.full(len(paths), number) for number, (paths, *_) in enumerate(segments)])
    return latency.Tracks(rays[..., :2] / rays[..., 2:], stamps_s, numbers, lens.focal_px / shrink)
