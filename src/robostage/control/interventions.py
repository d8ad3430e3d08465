"""A log of what the safety filter did other than follow a wish."""

import math
from collections import Counter
from typing import Literal, NamedTuple

Kind = Literal["stop", "resume", "hold", "boundary", "override", "rejected"]
_SAME_S = 0.2
_MAX_REMEMBERED = 256


class Intervention(NamedTuple):
    kind: Kind
    reason: str


class Interventions:
    """One that goes on, step after step, is logged once."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._unread: list[Intervention] = []
        self._seen_s: dict[tuple[Kind, str], float] = {}
        self._latest: dict[Kind, tuple[str, float]] = {}

    def note(self, now_s: float, kind: Kind, reason: str) -> None:
        if kind in ("stop", "resume") or now_s - self._seen_s.get((kind, reason), -math.inf) > _SAME_S:
            if len(self._seen_s) > _MAX_REMEMBERED:
                self._seen_s.clear()
            self._unread = [*self._unread[-_MAX_REMEMBERED:], Intervention(kind, reason)]
            self.counts[kind] += 1
        self._seen_s[kind, reason], self._latest[kind] = now_s, (reason, now_s)

    def ongoing(self, now_s: float, kind: Kind) -> str:
        reason, seen_s = self._latest.get(kind, ("", -math.inf))
        return reason if now_s - seen_s <= _SAME_S else ""

    def read(self) -> list[Intervention]:
        unread, self._unread = self._unread, []
        return unread
