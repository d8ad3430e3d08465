"""The home robot's chore: move what stands on a patch of the table aside, and wipe it with a sponge."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from robostage.control.reach import Leg, Reach
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.stereo.table import CELL_M, WORKSPACE_M, Outlook, Table, Thing

SETTLE_S = 0.5
_CARRY_M, _PRESS_M, _DROP_M, _HELD_M = 0.06, 0.001, 0.004, 0.01
_ELBOW_M, _SAME_M, _OVERHEAD_M = 0.045, 0.04, 0.15
_SPONGE_NEAR_M, _SPONGE_HIGH_M = 0.06, 0.08
_TURNS_RAD, _MOST_MOVES, _MOST_SPOTS, _LOOKS = (0, math.pi / 2, math.pi / 4), 40, 12, 3


def _down(at_m: Floats, height_m: float, yaw_rad: float) -> Floats:
    """The jaws close across the yaw."""
    return poses.pose((*at_m, height_m), poses.rotation_from_rpy(np.pi, 0, yaw_rad))


def _grid_m(low_m: Floats, high_m: Floats) -> Floats:
    return np.mgrid[low_m[0] : high_m[0] + 1e-9 : CELL_M, low_m[1] : high_m[1] + 1e-9 : CELL_M].transpose(1, 2, 0)


class Chore:
    """Call `next_legs` with a fresh outlook each time that the arm has rested, until it `is_done`."""

    def __init__(self, reach: Reach, area_m: Floats, sponge_m: Floats) -> None:
        """The area is two corners, as x and y. The sponge lies about where it is said to."""
        self._reach, self._area_m, self._sponge_m = reach, np.sort(area_m, axis=0), sponge_m
        self._open_m, self._tried_m, self._steps = reach.home[-1], list[Floats](), self._script()
        self.is_done, self.doing = False, "looking"
        if self._outside_m(sponge_m) < 2 * _ELBOW_M:
            raise RefusedError(f"the sponge must lie {2 * _ELBOW_M} m or more outside the area")

    def next_legs(self, outlook: Outlook, commanded: Floats, measured: Floats) -> list[Leg]:
        self._table, self._commanded = Table(outlook, self._reach, measured), commanded
        self._is_holding = measured[-1] > _HELD_M
        self.doing, legs = next(self._steps)
        return legs

    def _script(self) -> Iterator[tuple[str, list[Leg]]]:
        """The table, the joints and the grip are new after each yield."""
        if np.abs(self._commanded - self._reach.home).max() > 0.01:
            raise RefusedError("the arm must start at home and open, where it hides least. Run `robostage arm home`")
        doubts = 0
        while True:
            try:
                sponge = self._sponge()
                if in_way := self._in_way(sponge):
                    doubts, step = 0, self._first_aside(in_way)
                    yield step
                    continue
                self._check_bare()
                # All is planned first, so that nothing moves unless it can be finished.
                sponge, scan_m = self._in_turn(sponge), self._table.scan_m(without=sponge)
                fetch, high_m = self._pick(sponge)
                strokes = self._strokes(sponge, high_m, fetch[-1].goal)
                back = self._set_down(fetch[-1].goal, sponge, high_m, scan_m)
            except RefusedError:
                if (doubts := doubts + 1) >= _LOOKS:
                    raise
                yield "looking again", []  # one frame's noise may have hidden something
                continue
            self._tried_m.append(sponge.at_m)
            yield "fetching the sponge", fetch
            if not self._is_holding or self._in_way() or len(self._unboxed_m()):
                yield "putting the sponge back, to look again", back
                continue
            yield "wiping", strokes
            if not self._is_holding:
                raise RefusedError("the sponge was dropped while wiping")
            self.is_done = True
            yield "putting the sponge back", back

    def _outside_m(self, places_m: Floats) -> Floats:
        return np.asarray(np.linalg.norm(places_m - places_m.clip(*self._area_m), axis=-1))

    def _sponge(self) -> Thing:
        sponge = min(self._table.things, key=lambda each: math.dist(each.at_m, self._sponge_m), default=None)
        if sponge is None or math.dist(sponge.at_m, self._sponge_m) > _SPONGE_NEAR_M:
            raise RefusedError(f"no sponge is seen at {self._sponge_m[0]:g}, {self._sponge_m[1]:g}")
        if sponge.top_m > _SPONGE_HIGH_M:
            raise RefusedError(f"{sponge} is {1000 * sponge.top_m:.0f} mm high, which is too high for the sponge")
        return sponge

    def _in_way(self, sponge: Thing | None = None) -> list[Thing]:
        others = (each for each in self._table.things if each is not sponge)
        return [each for each in others if self._outside_m(each.at_m) < each.radius_m + _ELBOW_M / 2]

    def _unboxed_m(self) -> Floats:
        points_m = self._table.unknown_m
        return np.asarray(points_m[(self._outside_m(points_m[:, :2]) == 0) & (points_m[:, 2] < _OVERHEAD_M)])

    def _check_bare(self) -> None:
        """Glass that has no box looks like a patch that can't be made out."""
        grid_m = _grid_m(*self._area_m)
        unseen_m = grid_m[ndimage.binary_opening(~self._table.is_surface(grid_m), np.ones((2, 2)))]
        for places_m, what in (
            (self._unboxed_m(), "something that has no box stands"),
            (unseen_m, "no bare surface is seen"),
        ):
            if len(places_m):
                raise RefusedError(f"{what} at {places_m[0, 0]:.2f}, {places_m[0, 1]:.2f}")

    def _in_turn(self, thing: Thing) -> Thing:
        """A box that is nearly square may have its long way wrong, so each try is at another angle."""
        tries = sum(math.dist(each, thing.at_m) < _SAME_M for each in self._tried_m)
        if tries >= len(_TURNS_RAD) or len(self._tried_m) >= _MOST_MOVES:
            raise RefusedError(f"it is still at {thing.at_m[0]:.2f}, {thing.at_m[1]:.2f} after several tries")
        return thing._replace(yaw_rad=thing.yaw_rad + _TURNS_RAD[tries])

    def _legs(self, start: Floats, stops: Sequence[tuple[Floats, float]], scan_m: Floats) -> list[Leg]:
        """Straight from each to the next, at which the jaws get an opening."""
        legs: list[Leg] = []
        for pose, opening_m in stops:
            legs.append(self._reach.leg_to(legs[-1].goal if legs else start, pose, opening_m, scan_m, may_detour=False))
        return legs

    def _pick(self, thing: Thing) -> tuple[list[Leg], float]:
        """And the height at which it clears the rest."""
        if thing.widths_m[0] > self._open_m:
            raise RefusedError(
                f"it is {1000 * thing.widths_m[0]:.0f} mm wide, and the jaws open to {1000 * self._open_m:.0f}"
            )
        high_m = max(each.top_m for each in self._table.things) + thing.grip_m + _CARRY_M
        above, at = (_down(thing.at_m, height_m, thing.yaw_rad) for height_m in (high_m, thing.grip_m))
        first = self._reach.leg_to(self._commanded, above, self._open_m, self._table.scan_m())
        return [first, *self._legs(first.goal, [(at, 0), (above, 0)], self._table.scan_m(without=thing))], high_m

    def _set_down(self, start: Floats, thing: Thing, high_m: float, scan_m: Floats) -> list[Leg]:
        """At the thing's place, and then home."""
        above, at = (_down(thing.at_m, height_m, thing.yaw_rad) for height_m in (high_m, thing.grip_m + _DROP_M))
        legs = self._legs(start, [(above, 0), (at, self._open_m), (above, self._open_m)], scan_m)
        home = self._reach.route(legs[-1].goal, self._reach.home, np.concatenate([scan_m, thing.points_m]))
        return [*legs, Leg(home, self._open_m, self._open_m)]

    def _spots_m(self, thing: Thing) -> Iterator[Floats]:
        """Bare surface that is well out of the area, the nearest first."""
        table, places_m = self._table, _grid_m(np.full(2, -WORKSPACE_M), np.full(2, WORKSPACE_M))
        places_m = places_m[(self._outside_m(places_m) > thing.radius_m + _ELBOW_M) & table.is_surface(places_m)]
        around_m = (thing.radius_m + CELL_M) * np.exp(1j * np.arange(8) * np.pi / 4).view(float).reshape(-1, 2)
        free_m = KDTree(table.scan_m(without=thing)[:, :2]).query(places_m)[0]
        places_m = places_m[
            table.is_surface(places_m[:, None] + around_m).all(axis=1) & (free_m > thing.radius_m + _ELBOW_M)
        ]
        while len(places_m):
            yield (spot_m := places_m[np.linalg.norm(places_m - thing.at_m, axis=1).argmin()])
            places_m = places_m[np.linalg.norm(places_m - spot_m, axis=1) > _SAME_M]

    def _aside(self, thing: Thing) -> list[Leg]:
        (legs, high_m), problem = self._pick(thing), "no free place is seen for it"
        for spot_m in itertools.islice(self._spots_m(thing), _MOST_SPOTS):
            try:
                return legs + self._set_down(
                    legs[-1].goal, thing._replace(at_m=spot_m), high_m, self._table.scan_m(without=thing)
                )
            except RefusedError as error:
                problem = str(error)
        raise RefusedError(problem)

    def _first_aside(self, things: list[Thing]) -> tuple[str, list[Leg]]:
        """The tallest that can be moved."""
        problems = []
        for thing in sorted(things, key=lambda each: -each.top_m):
            try:
                legs = self._aside(self._in_turn(thing))
                self._tried_m.append(thing.at_m)
                return f"moving {thing}", legs
            except RefusedError as error:
                problems.append(f"{thing} can't be moved: {error}")
        raise RefusedError(problems[0])

    def _strokes(self, sponge: Thing, high_m: float, start: Floats) -> list[Leg]:
        """It is held with its long way along x, and rubs along y. Lanes overlap, since its size is an estimate."""
        inset_m = np.minimum(0.25 * sponge.widths_m[::-1], np.ptp(self._area_m, axis=0) / 2)
        (near_m, right_m), (far_m, left_m) = self._area_m + np.array([inset_m, -inset_m])
        lanes_m = np.linspace(near_m, far_m, 1 + math.ceil((far_m - near_m) / (0.6 * sponge.widths_m[1])))
        path_m = [np.array([x_m, y_m]) for n, x_m in enumerate(lanes_m) for y_m in (right_m, left_m)[:: (-1) ** n]]
        rubs = [_down(each, sponge.grip_m - _PRESS_M, 0) for each in path_m]
        stops = [_down(path_m[0], high_m, 0), *rubs, _down(path_m[-1], high_m, 0), self._reach.tool_at(start)]
        try:
            legs = self._legs(start, [(each, 0.0) for each in stops], self._table.scan_m(without=sponge))
        except RefusedError as error:
            raise RefusedError(f"the area can't be wiped: {error}") from error
        # The way back was planned from these very joints, and the jaws' half turn may have left others.
        return [*legs, Leg([legs[-1].goal[:-1], start[:-1]], 0.0, 0.0)]
