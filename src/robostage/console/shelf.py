"""The folder of takes, as all pages list it."""

import threading
import time
from pathlib import Path
from typing import Any

from robostage.errors import RefusedError
from robostage.takes.catalogue import Selection, Summary, folded, summaries_of
from robostage.takes.store import Store
from robostage.takes.take import Take

MOST_LISTED = 200
_FRESH_S, _REST_PER_S = 2.0, 50
_LISTED = "id", "status", "start_ns", "duration_s", "verdict", "verdict_complete", "task", "label"
_SEARCHED = "id", "status", "verdict", "task", "label", "operator", "object", "material"


class Shelf:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._summaries: list[Summary] = []
        self._problems: list[str] = []
        self._listed: Path | None = None
        self._news: object = None
        self._due_s = 0.0

    def _read(self, news: object) -> list[Summary]:
        """Again when `news` changes, and otherwise so seldom that thousands of takes cost a fiftieth of a core."""
        with self._lock:
            if self.path and ((self._listed, self._news) != (self.path, news) or time.monotonic() > self._due_s):
                started_s = time.thread_time()
                try:
                    self._summaries, self._problems = summaries_of(Store(self.path))
                except (RefusedError, OSError) as error:
                    self._summaries, self._problems = [], [str(error)]
                self._listed, self._news = self.path, news
                self._due_s = time.monotonic() + min(max(_FRESH_S, _REST_PER_S * (time.thread_time() - started_s)), 30)
            return self._summaries

    def listing(self, search: str, task: str, opened: str = "", news: object = None) -> dict[str, Any]:
        """The newest that hold each word of `search`, and how many takes of `task` an export would keep."""
        summaries, words = self._read(news), folded(search).split()
        found = [each for each in summaries if not words or _holds(each, words)]
        kept = [each for each in summaries if not Selection().passes_over(each)]
        tasks = {text for text in {each["task"] for each in kept} if folded(text) == folded(task)}
        return {
            "folder": str(self.path or ""),
            "takes": [{key: each[key] for key in _LISTED} for each in found[: -MOST_LISTED - 1 : -1]],
            "found": len(found),
            "kept": sum(each["task"] in tasks for each in kept),
            "latest": next((each for each in reversed(summaries) if each["status"] != "recording"), None),
            "opened": next((each for each in summaries if each["id"] == opened), None),
            "problems": self._problems[:5],
        }

    def take(self, take_id: str) -> Take:
        """A page names a take only by an id that was listed, and never by a path."""
        for news in self._news, object():
            if paths := [each["path"] for each in self._read(news) if each["id"] == take_id]:
                return Take(Path(paths[-1]))
        raise RefusedError(f"there is no take {take_id} in {self.path}")

    def relabel(self, take_id: str, **changes: str | bool) -> None:
        self.take(take_id).relabel(**changes)
        self._due_s = 0.0


def _holds(summary: Summary, words: list[str]) -> bool:
    text = folded(" ".join(summary[key] or "unlabelled" * (key == "label") for key in _SEARCHED))
    return all(word in text for word in words)
