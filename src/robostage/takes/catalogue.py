"""The summaries of a folder's takes, and choosing among them.

Reading one take of 86 cameras costs milliseconds, so the summaries are kept, each with the state of its files.
"""

import contextlib
import datetime
import json
import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robostage import files
from robostage.errors import RefusedError
from robostage.takes.store import Store, recover
from robostage.takes.take import Take
from robostage.takes.verdicts import Grade

Summary = dict[str, Any]
_CACHE_NAME, _CACHE_VERSION = ".catalogue.json", 1
_WATCHED = (
    "take.json",
    "labels.json",
    "derived",
    "video",
    "calibration",
)  # a folder changes when a file in it is replaced
_FAILURES = "fail", "failed", "failure"


def _state(take: str) -> str:
    stats = []
    for name in _WATCHED:
        with contextlib.suppress(FileNotFoundError):
            stat = os.stat(f"{take}/{name}")  # noqa: PTH116 (pathlib would double a listing's time)
            stats.append(f"{name}{stat.st_mtime_ns},{stat.st_size},{stat.st_ino}")
    return " ".join(stats)


def summaries_of(store: Store) -> tuple[list[Summary], list[str]]:
    """Oldest first, and what is wrong with those that can't be read. A take whose recorder died is recovered."""
    path, kept, fresh = store.path / _CACHE_NAME, dict[str, Any](), dict[str, Any]()
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        kept = dict(json.loads(path.read_bytes())[str(_CACHE_VERSION)])
    summaries, problems = [], list[str]()
    for take in store.takes():
        name, state = take.path.name, _state(str(take.path))
        try:
            if name in kept and kept[name][0] == state:
                summary = kept[name][1] | {"path": str(take.path)}
            else:
                summary = _read(take, problems)
        except (RefusedError, OSError) as error:
            problems.append(str(error))
            continue
        summaries.append(summary)
        if summary["status"] != "recording" and all(each["kind"] != "movies_missing" for each in summary["findings"]):
            fresh[name] = [state, summary]
    if fresh != kept and not Take(store.path).record_path.exists():
        with contextlib.suppress(OSError):  # a folder that is read-only is only slower
            files.write_whole(path, json.dumps({_CACHE_VERSION: fresh}), sync=False)
    return summaries, list(dict.fromkeys(problems))


def _read(take: Take, problems: list[str]) -> Summary:
    try:
        recover(take)
    except (RefusedError, OSError) as error:
        problems.append(str(error))
    return take.summary()


def folded(text: str) -> str:
    """The same for two texts that differ only in case, spacing, or how an accent is encoded."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def number_of(take_id: str) -> int | None:
    return int(digits) if (digits := take_id.partition("-")[0]).isdecimal() else None


@dataclass(frozen=True)
class Selection:
    """Which takes. Each option narrows it, and a take may have any of an option's values."""

    task: tuple[str, ...] = ()
    """Takes whose task holds this text."""
    object: tuple[str, ...] = ()
    """Takes of this object."""
    material: tuple[str, ...] = ()
    """Takes of this material."""
    label: tuple[str, ...] = ()
    """Takes with this label."""
    verdict: tuple[Grade, ...] = ()
    """Takes with this verdict."""
    first: int | None = None
    """The number of the first take."""
    last: int | None = None
    """The number of the last take."""
    since: str | None = None
    """Takes from this local day or time on, such as 2027-01-31 or 2027-01-31T14:00."""
    until: str | None = None
    """Takes up to this day or time, with all of that day."""

    def among(self, summaries: Iterable[Summary]) -> list[Summary]:
        since_ns, until_ns = _time_ns("--since", self.since, False), _time_ns("--until", self.until, True)
        wanted = {key: set(map(folded, getattr(self, key))) for key in ("object", "material", "label", "verdict")}

        def is_chosen(take: Summary) -> bool:
            number = number_of(take["id"]) or 0
            return (
                all(folded(take[key] or "") in values for key, values in wanted.items() if values)
                and (not self.task or any(folded(text) in folded(take["task"]) for text in self.task))
                and (self.first or 0) <= number <= (number if self.last is None else self.last)
                and (since_ns or 0) <= take["start_ns"] <= (take["start_ns"] if until_ns is None else until_ns)
            )

        return list(filter(is_chosen, summaries))

    def passes_over(self, take: Summary) -> str:
        """Why an export leaves out a take that matches. Naming a label or a verdict lets such takes in."""
        if take["status"] in ("discarded", "recording"):
            return "discarded" if take["status"] == "discarded" else "still being recorded"
        if not self.label and folded(take["label"]) in _FAILURES:
            return "labelled as a failure"
        return "unusable" if not self.verdict and take["verdict"] == "unusable" else ""


def _time_ns(option: str, text: str | None, to_the_end: bool) -> int | None:
    if text is None:
        return None
    try:
        time = datetime.datetime.fromisoformat(text.strip())
        whole_day = to_the_end and len(text.strip()) <= len("2027-01-31")
        return round((time + datetime.timedelta(days=whole_day)).timestamp() * 1e9) - whole_day
    except (ValueError, OverflowError):
        raise RefusedError(f"{option} {text!r}: write the year first, as 2027-01-31 or 2027-01-31T14:00") from None


def chosen_takes(paths: Iterable[Path], selection: Selection) -> tuple[list[Summary], list[str]]:
    listed = [summaries_of(Store(path)) for path in paths]
    return selection.among(s for summaries, _ in listed for s in summaries), [
        p for _, problems in listed for p in problems
    ]
