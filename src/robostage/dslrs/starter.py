"""Starts the open take's cameras in two steps. All are armed first, so that the start itself is one command to each."""

import time
from collections.abc import Mapping

from robostage.dslrs.census import Census
from robostage.dslrs.custody import Custody

_STRAGGLERS_S = 2.5
"""After this, those that are armed go without the rest."""
_GIVE_UP_S = 7.0


class Starter:
    def __init__(self, custody: Custody) -> None:
        self.custody = custody
        self.begun_s = time.monotonic()
        self.going = self.rolling = False

    def enlist(self, census: Census, missing: Mapping[str, str], waiting: Mapping[str, str]) -> None:
        """Give each camera that can film to its host, and mark those that won't."""
        custody, elapsed_s = self.custody, time.monotonic() - self.begun_s
        awaited = []
        for name, entry in custody.ledger.cameras.items():
            if self.rolling or entry.missing or (entry.roll and entry.roll.started):
                continue
            found = census.find(entry.serial)
            if name in missing or elapsed_s > _GIVE_UP_S or (entry.roll and entry.roll.closed):
                entry.missing = (entry.roll and entry.roll.problem) or missing.get(name) or "it didn't start in time"
                custody.changed = True
                continue
            if found and not entry.hosts and name not in waiting:
                entry.hosts, custody.unfinished[name], custody.changed = [found[0]], entry, True
            awaited.append(entry)
        self.going |= all(entry.roll for entry in awaited) or elapsed_s > _STRAGGLERS_S
        self.rolling = not awaited

    def orders(self, host: str) -> dict[str, object]:
        """Its part of that host's wish. A camera goes only once its roll is in the take's saved ledger."""
        entries = [entry for entry in self.custody.unfinished.values() if entry.hosts[-1] == host and not entry.missing]
        if self.rolling or self.custody.changed:
            entries = []
        return {
            "key": self.custody.ledger.key,
            "arm": tuple(entry.serial for entry in entries),
            "go": tuple(entry.serial for entry in entries if entry.roll and self.going),
        }
