"""A folder of takes."""

import contextlib
import re
import time
from pathlib import Path
from typing import IO

from robostage import files
from robostage.errors import RefusedError
from robostage.stored import Finding
from robostage.takes.take import Record, Take

_TAKE_NAME = re.compile(r"(\d{6,})-\d{8}-\d{6}")


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()

    def takes(self) -> list[Take]:
        """Oldest first, by the number that starts each id, which no change of the clock can disturb."""
        if not self.path.is_dir():
            raise RefusedError(f"{self.path} is not a folder")
        if Take(self.path).record_path.exists():
            return [Take(self.path)]
        takes = [Take(path) for path in sorted(self.path.iterdir(), key=str) if not path.name.startswith(".")]
        return [take for take in takes if take.record_path.exists() or _has_lost_its_record(take)]

    def recover(self) -> list[str]:
        """Close each take whose recorder died. Returns what couldn't be done: one bad take doesn't stop the rest."""
        problems = []
        for take in self.takes():
            try:
                recover(take)
            except (RefusedError, OSError) as error:
                problems.append(str(error))
        return problems

    def has_a_recorder(self) -> bool:
        return files.is_locked(self.path / ".recorder.lock")

    def claim(self) -> IO[bytes]:
        """Become the folder's only recorder, for as long as the result is open."""
        if Take(self.path).record_path.exists():
            raise RefusedError(f"{self.path} is a take. Record into the folder above it")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = files.try_lock(self.path / ".recorder.lock")
        except OSError as error:
            raise RefusedError(f"can't record into {self.path}: {error.strerror}") from error
        if lock is None:
            raise RefusedError(f"another recorder is using {self.path}. Stop it, or record into another folder")
        return lock

    def new_take(self, start_ns: int) -> Take:
        """An empty folder. Its number is spent for good, even if the take is later deleted."""
        numbers = [int(match[1]) for path in self.path.iterdir() if (match := _TAKE_NAME.fullmatch(path.name))]
        counter = self.path / ".last_take_number"
        with contextlib.suppress(FileNotFoundError, ValueError):  # the time in an id still tells it from a deleted one
            numbers.append(int(counter.read_text()))
        number = 1 + max(numbers, default=0)
        files.write_whole(counter, str(number))
        take = Take(self.path / f"{number:06}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime(start_ns / 1e9))}")
        take.path.mkdir()
        files.sync_to_disk(self.path)
        return take


def _has_lost_its_record(take: Take) -> bool:
    """Such a folder is listed, so that reading it reports the loss."""
    return _TAKE_NAME.fullmatch(take.path.name) is not None and take.bag.is_dir()


def recover(take: Take) -> None:
    """Close the take if it is open and no recorder has it."""
    # An open take has a lock file or an unfinished bag, so a closed one costs no reading.
    if not take.lock_path.exists() and ((take.bag / "metadata.yaml").exists() or take.record().status != "recording"):
        return
    if (lock := files.try_lock(take.lock_path)) is None:
        return
    with lock:
        record = take.record()
        if record.status == "recording":
            from robostage.messages.bag_repair import UNREAD_NAME, repair_bag  # a listing seldom needs it

            end_ns, message = repair_bag(take.bag).end_ns, "the recorder died before this take was stopped"
            if (unread := take.bag / UNREAD_NAME).exists():
                message += f". The bag was damaged, and its last {unread.stat().st_size:,} bytes are in {UNREAD_NAME}"
            record.findings.append(Finding(kind="recovered", message=message))
            seal(take, record, "recovered", end_ns)
        take.lock_path.unlink(missing_ok=True)


def seal(take: Take, record: Record, status: str, end_ns: int) -> None:
    """Say in take.json that the take is closed. Its bag must be whole by now."""
    duration_s = round(max(end_ns - record.start_ns, 0) / 1e9, 3)
    with contextlib.suppress(FileNotFoundError):
        take.spare_path.replace(files.partial_path(take.record_path))
    take.save(record.model_copy(update={"status": status, "duration_s": duration_s}))
    take.lock_path.unlink(missing_ok=True)
