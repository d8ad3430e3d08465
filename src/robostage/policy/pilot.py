"""Turns a policy's chunks, which come late and overlap, into one smooth stream of wishes."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from robostage.geometry.arrays import Floats
from robostage.policy.card import Card
from robostage.policy.observations import STALE_S, Observation, Observations

EXECUTED_STEPS = 12
OLDEST_CHUNK_S = 0.6
_ENSEMBLED_STEPS, _ENSEMBLE_DECAY = 3, 0.01
_BLEND_S, _BLEND_RAD_S2, _POINTS_AHEAD = 0.2, 4.0, 4


class Pilot:
    """Times are those of the stamps. Joint vectors are in the policy's order."""

    def __init__(
        self, card: Card, cameras: Sequence[str], executed_steps: int = EXECUTED_STEPS, spare_views: int = 0
    ) -> None:
        self.observations, self._period_s = Observations(card, cameras, spare_views), 1 / card.rate_hz
        self._chunks = deque[tuple[Floats, Floats]](maxlen=None if card.head == "act" else 1)
        """ACT asks often, and follows the mean of all the chunks that reach a time."""
        executed_steps = min(executed_steps, _ENSEMBLED_STEPS) if card.head == "act" else executed_steps
        # Asking at least twice a chunk leaves time for the answer.
        self._replan_s = min(executed_steps, math.ceil(card.chunk / 2)) * self._period_s
        self._times_s, self._targets = np.zeros(0), np.zeros((0, 0))
        self._asked_s = self._until_s = self._valid_from_s = -math.inf
        self.holding_because, self.dropped_chunks = "", 0
        self._last_drop = ""

    def forget(self, now_s: float) -> None:
        """Drop the plan, and any chunk that is being worked out from what was seen before now."""
        self._chunks.clear()
        self._until_s, self._asked_s, self._valid_from_s, self._last_drop = -math.inf, -math.inf, now_s, ""

    def due(self, now_s: float) -> Observation | None:
        """What to run the policy on, if it is time to."""
        if 0 <= now_s - self._asked_s < self._replan_s - self._period_s / 2 or self.observations.problem(now_s):
            return None
        if (observation := self.observations.newest(now_s)) is None or observation.time_s < self._valid_from_s:
            return None
        self._asked_s = now_s
        return observation

    def on_chunk(self, now_s: float, observed_s: float, targets: Floats, commanded: Floats) -> None:
        """Steps that are past are skipped. The rest fade in from the plan so far, or else from `commanded`."""
        times_s = observed_s + self._period_s * np.arange(1, len(targets) + 1)
        until_s, age_s = max(times_s[-1], observed_s + STALE_S), now_s - observed_s  # a single step is always late
        if observed_s < self._valid_from_s:
            return
        if not np.isfinite(targets).all() or now_s >= until_s or not 0 <= age_s <= OLDEST_CHUNK_S:
            self._last_drop = (
                f"its last chunk came {age_s:.2f} s late"
                if np.isfinite(targets).all()
                else "its actions are not finite"
            )
            self.dropped_chunks += 1
            return
        at_s = np.arange(now_s, until_s + self._period_s, self._period_s)
        is_moving = now_s < self._until_s
        so_far = _at(at_s, self._times_s, self._targets) if is_moving else commanded
        if len(targets) == 1:  # it is past already, and the arm would crawl if it had to go back for it
            targets = targets + self.observations.moved_since(observed_s)
        self._chunks.append((times_s, targets))
        wanted = self._ensemble(at_s)
        # A wider gap takes longer. This curve's peak acceleration is six gaps over its time squared.
        gap_rad = np.abs(wanted - so_far)[at_s <= now_s + _BLEND_S, :-1].max()
        blend_s = max(min(_BLEND_S, self._replan_s), math.sqrt(6 * gap_rad / _BLEND_RAD_S2) * (len(targets) > 1))
        share = np.minimum((at_s - now_s) / blend_s, 1.0)[:, None]
        share = share**2 * (3 - 2 * share)
        self._times_s, self._targets = at_s, share * wanted + (1 - share) * so_far
        self._until_s, self._last_drop = until_s, ""

    def _ensemble(self, at_s: Floats) -> Floats:
        """The oldest chunk counts a little more, as in ACT. The newest also stands for the time past its end."""
        while len(self._chunks) > 1 and self._chunks[0][0][-1] < at_s[0]:
            self._chunks.popleft()
        reaches = np.array([at_s <= times_s[-1] for times_s, _ in self._chunks])
        reaches[-1] = True
        weights = (reaches * np.exp(-_ENSEMBLE_DECAY * reaches.cumsum(axis=0)))[..., None]
        return np.asarray((weights * [_at(at_s, *chunk) for chunk in self._chunks]).sum(axis=0) / weights.sum(axis=0))

    def wish(self, now_s: float) -> tuple[Floats, Floats] | None:
        """The next few targets, each with its time from now. None holds the arm."""
        if problem := self.observations.problem(now_s):
            self.forget(now_s)
        elif now_s >= self._until_s or now_s < self._times_s[0]:
            problem = self._last_drop or "it is waiting for a chunk"
        self.holding_because = problem
        ahead_s = np.arange(_POINTS_AHEAD, dtype=np.float64) * self._period_s
        return None if problem else (ahead_s, _at(now_s + ahead_s, self._times_s, self._targets))


def _at(at_s: Floats, times_s: Floats, targets: Floats) -> Floats:
    return np.transpose([np.interp(at_s, times_s, joint) for joint in targets.T])
