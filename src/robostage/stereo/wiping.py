"""The home robot's chore: move what stands on a patch of the table aside, and wipe it with a sponge."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from robostage.control.reach import Leg, Reach
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.stereo.boxes import Box
from robostage.stereo.examples import ON_SURFACE

SETTLE_S = 0.5
_CELL_M, _LEAST_POINTS, _FLAT_M, _LOW_M, _WORKSPACE_M = 0.02, 8, 0.015, 0.025, 0.9
_FINGER_M, _LOWEST_M, _CARRY_M, _PRESS_M, _DROP_M = 0.035, 0.008, 0.06, 0.001, 0.004
_ELBOW_M, _SPONGE_NEAR_M, _SAME_M, _HELD_M, _SEEN_SHARE = 0.045, 0.06, 0.04, 0.01, 0.85
_TURNS_RAD, _MOST_MOVES, _MOST_SPOTS = (0, math.pi / 2, math.pi / 4), 40, 12


class Outlook(NamedTuple):
    """What stereo sees, in the arm's frame, which is what each box has for its camera's."""

    points_m: Floats
    kinds: Pixels
    boxes: Sequence[Box]


class _Thing(NamedTuple):
    at_m: Floats
    top_m: float
    widths_m: Floats
    """The narrow way and the long way, seen from above."""
    yaw_rad: float
    """Of the long way."""

    @classmethod
    def of(cls, box: Box) -> "_Thing":
        variances_m2, axes = np.linalg.eigh(box.covariance_m2[:2, :2])
        centre_m = box.camera_from_box[:3, 3]
        top_m = centre_m[2] + math.sqrt(box.covariance_m2[2, 2])
        return cls(centre_m[:2], top_m, 2 * np.sqrt(variances_m2), math.atan2(axes[1, 1], axes[0, 1]))

    @property
    def radius_m(self) -> float:
        return float(np.hypot(*self.widths_m) / 2)

    @property
    def grip_m(self) -> float:
        return max(self.top_m - _FINGER_M, min(self.top_m / 2, 2 * _LOWEST_M), _LOWEST_M)

    @property
    def points_m(self) -> Floats:
        sides = (np.linspace(-each / 2, each / 2, 2 + int(each / _CELL_M)) for each in self.widths_m[::-1])
        own_m = list(itertools.product(*sides, np.linspace(0, self.top_m, 2 + int(self.top_m / _CELL_M))))
        return poses.apply(poses.pose((*self.at_m, 0), poses.rotation_from_rpy(0, 0, self.yaw_rad)), own_m)

    def __str__(self) -> str:
        return f"the object at {self.at_m[0]:.2f}, {self.at_m[1]:.2f}"


def _down(at_m: Floats, height_m: float, yaw_rad: float) -> Floats:
    """The jaws close across the yaw."""
    return poses.pose((*at_m, height_m), poses.rotation_from_rpy(np.pi, 0, yaw_rad))


def _grid_m(low_m: Floats, high_m: Floats) -> Floats:
    return np.mgrid[low_m[0] : high_m[0] + 1e-9 : _CELL_M, low_m[1] : high_m[1] + 1e-9 : _CELL_M].reshape(2, -1).T


class _Table:
    """An outlook, less the arm."""

    def __init__(self, outlook: Outlook, reach: Reach, joints: Floats) -> None:
        is_near = np.linalg.norm(outlook.points_m, axis=1) < _WORKSPACE_M
        points_m, kinds = outlook.points_m[is_near], outlook.kinds[is_near]
        surface_m = points_m[kinds == ON_SURFACE]
        if len(surface_m) < _LEAST_POINTS:
            raise RefusedError("no surface is seen within the arm's reach")
        if abs(height_m := np.median(surface_m[:, 2])) > _FLAT_M:
            raise RefusedError(f"the surface is seen {1000 * height_m:+.0f} mm from the rig's table. Calibrate again")
        self._surface = KDTree(surface_m[abs(surface_m[:, 2]) < _FLAT_M, :2])
        centres_m = np.array([box.camera_from_box[:3, 3] for box in outlook.boxes]).reshape(-1, 3)
        is_arm = reach.within(joints, centres_m, _CELL_M)
        things = [_Thing.of(box) for box, own in zip(outlook.boxes, is_arm, strict=True) if not own]
        self.things = [each for each in things if each.top_m > 0 and np.linalg.norm(each.at_m) < _WORKSPACE_M]
        # What stands up and has no box must not be hit either. Stray points are too few to fill a cell.
        cells, counts = np.unique(np.floor(points_m[points_m[:, 2] > _LOW_M] / _CELL_M), axis=0, return_counts=True)
        raised_m = (cells[counts >= _LEAST_POINTS] + 0.5) * _CELL_M
        raised_m = raised_m[~reach.within(joints, raised_m, 3 * _CELL_M)]
        for each in self.things:
            is_beside = np.linalg.norm(raised_m[:, :2] - each.at_m, axis=1) > each.radius_m + _CELL_M
            raised_m = raised_m[is_beside | (raised_m[:, 2] > each.top_m + 2 * _CELL_M)]
        self.unknown_m = raised_m

    def scan_m(self, without: _Thing | None = None) -> Floats:
        return np.concatenate(
            [
                self.unknown_m,
                *(each.points_m for each in self.things if without is None or each.at_m is not without.at_m),
            ]
        )

    def is_surface(self, places_m: Floats) -> np.typing.NDArray[np.bool_]:
        return np.asarray(self._surface.query(places_m, distance_upper_bound=_CELL_M / 2)[0] < np.inf)


class Chore:
    """Call `next_legs` with a fresh outlook each time that the arm has rested, until it `is_done`."""

    def __init__(self, reach: Reach, area_m: Floats, sponge_m: Floats) -> None:
        """The area is two corners, as x and y. The sponge lies about where it is said to."""
        self._reach, self._area_m, self._sponge_m = reach, np.sort(area_m, axis=0), sponge_m
        self._tried_m: list[Floats] = []
        self._strokes, self._retreat = list[Leg](), list[Leg]()
        self.is_done, self.doing = False, "looking"
        if self._outside_m(sponge_m) < 2 * _ELBOW_M:
            raise RefusedError(f"the sponge must lie {2 * _ELBOW_M} m or more outside the area")

    def _outside_m(self, places_m: Floats) -> Floats:
        return np.asarray(np.linalg.norm(places_m - places_m.clip(*self._area_m), axis=-1))

    def next_legs(self, outlook: Outlook, commanded: Floats, measured: Floats) -> list[Leg]:
        if strokes := self._strokes:
            self._strokes, self.is_done = [], bool(measured[-1] > _HELD_M)
            self.doing = "wiping" if self.is_done else "going back, since the sponge slipped"
            return strokes if self.is_done else self._retreat
        if np.abs(commanded - self._reach.home)[:-1].max() > 0.01 or commanded[-1] < self._reach.home[-1] - _HELD_M:
            raise RefusedError("the arm must start at home and open, where it hides least. Run `robostage arm home`")
        table = _Table(outlook, self._reach, measured)
        sponge = min(table.things, key=lambda each: math.dist(each.at_m, self._sponge_m), default=None)
        if sponge is None or math.dist(sponge.at_m, self._sponge_m) > _SPONGE_NEAR_M:
            raise RefusedError(f"no sponge is seen at {self._sponge_m[0]:g}, {self._sponge_m[1]:g}")
        in_way = [e for e in table.things if e is not sponge and self._outside_m(e.at_m) < e.radius_m + _ELBOW_M / 2]
        problems = []
        for thing in sorted(in_way, key=lambda each: -each.top_m):
            try:
                legs, self.doing = self._aside(table, self._in_turn(thing), commanded), f"moving {thing}"
                self._tried_m.append(thing.at_m)
                return legs
            except RefusedError as error:
                problems.append(f"{thing} can't be moved: {error}")
        if problems:
            raise RefusedError(problems[0])
        legs, self.doing = self._fetch(table, self._in_turn(sponge), commanded), "fetching the sponge"
        self._tried_m.append(sponge.at_m)
        return legs

    def _in_turn(self, thing: _Thing) -> _Thing:
        """A box that is nearly square may have its long way wrong, so each try is at another angle."""
        tries = sum(math.dist(each, thing.at_m) < _SAME_M for each in self._tried_m)
        if tries >= len(_TURNS_RAD) or len(self._tried_m) >= _MOST_MOVES:
            raise RefusedError(f"{thing} was not lifted in several tries")
        return thing._replace(yaw_rad=thing.yaw_rad + _TURNS_RAD[tries])

    def _legs(self, start: Floats, stops: Sequence[tuple[Floats, float]], scan_m: Floats) -> list[Leg]:
        """Straight from each to the next, at which the jaws get an opening."""
        legs: list[Leg] = []
        for pose, opening_m in stops:
            legs.append(self._reach.leg_to(legs[-1].goal if legs else start, pose, opening_m, scan_m, may_detour=False))
        return legs

    def _home(self, legs: list[Leg], scan_m: Floats) -> list[Leg]:
        home = self._reach.home
        return [*legs, Leg(self._reach.route(legs[-1].goal, home, scan_m), home[-1], home[-1])]

    def _pick(self, table: _Table, thing: _Thing, start: Floats) -> tuple[list[Leg], float]:
        """And the height at which it clears the rest."""
        open_m, scan_m = self._reach.home[-1], table.scan_m(without=thing)
        if thing.widths_m[0] > open_m:
            raise RefusedError(
                f"it is {1000 * thing.widths_m[0]:.0f} mm wide, and the jaws open to {1000 * open_m:.0f}"
            )
        high_m = max(each.top_m for each in table.things) + thing.grip_m + _CARRY_M
        above, at = (_down(thing.at_m, height_m, thing.yaw_rad) for height_m in (high_m, thing.grip_m))
        first = self._reach.leg_to(start, above, open_m, table.scan_m())
        return [first, *self._legs(first.goal, [(at, 0), (above, 0)], scan_m)], high_m

    def _spots_m(self, table: _Table, thing: _Thing) -> Iterator[Floats]:
        """Bare surface that is well out of the area, the nearest first."""
        places_m = _grid_m(np.full(2, -_WORKSPACE_M), np.full(2, _WORKSPACE_M))
        places_m = places_m[(self._outside_m(places_m) > thing.radius_m + _ELBOW_M) & table.is_surface(places_m)]
        around_m = (thing.radius_m + _CELL_M) * np.exp(1j * np.arange(8) * np.pi / 4).view(float).reshape(-1, 2)
        others = KDTree(table.scan_m(without=thing)[:, :2])
        fits = table.is_surface(places_m[:, None] + around_m).all(axis=1)
        places_m = places_m[fits & (others.query(places_m)[0] > thing.radius_m + _ELBOW_M)]
        while len(places_m):
            yield (spot_m := places_m[np.linalg.norm(places_m - thing.at_m, axis=1).argmin()])
            places_m = places_m[np.linalg.norm(places_m - spot_m, axis=1) > _SAME_M]

    def _aside(self, table: _Table, thing: _Thing, start: Floats) -> list[Leg]:
        (legs, high_m), problem, open_m = (
            self._pick(table, thing, start),
            "no free place is seen for it",
            self._reach.home[-1],
        )
        for spot_m in itertools.islice(self._spots_m(table, thing), _MOST_SPOTS):
            above, at = (_down(spot_m, height_m, thing.yaw_rad) for height_m in (high_m, thing.grip_m + _DROP_M))
            try:
                more = self._legs(
                    legs[-1].goal, [(above, 0), (at, open_m), (above, open_m)], table.scan_m(without=thing)
                )
                return self._home(
                    [*legs, *more], np.concatenate([table.scan_m(without=thing), thing._replace(at_m=spot_m).points_m])
                )
            except RefusedError as error:
                problem = str(error)
        raise RefusedError(problem)

    def _fetch(self, table: _Table, sponge: _Thing, start: Floats) -> list[Leg]:
        """The strokes are planned too, so that nothing moves unless they can be done."""
        if (share := table.is_surface(_grid_m(*self._area_m)).mean()) < _SEEN_SHARE:
            raise RefusedError(f"only {share:.0%} of the area is seen to be bare surface")
        if len(
            blocking_m := table.unknown_m[
                (self._outside_m(table.unknown_m[:, :2]) == 0) & (table.unknown_m[:, 2] < 0.15)
            ]
        ):
            raise RefusedError(f"something that has no box stands at {blocking_m[0, 0]:.2f}, {blocking_m[0, 1]:.2f}")
        (legs, high_m), open_m, (low_m, top_m) = self._pick(table, sponge, start), self._reach.home[-1], self._area_m
        # It is held with its long way along x, and rubs along y. Lanes overlap, since its size is an estimate.
        inset_m, lanes_m = np.minimum(0.25 * sponge.widths_m[::-1], (top_m - low_m) / 2), 0.6 * sponge.widths_m[1]
        xs_m = np.linspace(
            low_m[0] + inset_m[0],
            top_m[0] - inset_m[0],
            1 + math.ceil((top_m[0] - low_m[0] - 2 * inset_m[0]) / lanes_m),
        )
        ends_m = low_m[1] + inset_m[1], top_m[1] - inset_m[1]
        path_m = [np.array([x_m, y_m]) for lane, x_m in enumerate(xs_m) for y_m in ends_m[:: (-1) ** lane]]
        rubs = [_down(each, sponge.grip_m - _PRESS_M, 0) for each in path_m]
        above, back = (_down(sponge.at_m, height_m, sponge.yaw_rad) for height_m in (high_m, sponge.grip_m + _DROP_M))
        held = [_down(path_m[0], high_m, 0), *rubs, _down(path_m[-1], high_m, 0), above]
        stops = [*((each, 0.0) for each in held), (back, open_m), (above, open_m)]
        try:
            self._strokes = self._home(self._legs(legs[-1].goal, stops, table.scan_m(sponge)), table.scan_m())
        except RefusedError as error:
            raise RefusedError(f"the area can't be wiped: {error}") from error
        self._retreat = self._home(self._legs(legs[-1].goal, [(above, open_m)], table.scan_m(sponge)), table.scan_m())
        return legs


def outlook_of(points_m: Floats, kinds: Pixels, boxes: Sequence[Box], world_from_camera: Floats) -> Outlook:
    """From points for each pixel, NaN where there is none, and boxes, in a camera's frame."""
    is_valid = np.isfinite(points_m[..., 2])
    moved = [box._replace(camera_from_box=world_from_camera @ box.camera_from_box) for box in boxes]
    return Outlook(poses.apply(world_from_camera, points_m[is_valid]), kinds[is_valid], moved)
