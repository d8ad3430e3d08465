"""The open take. Messages are queued at once and written by a thread, so a slow disk never holds up their sender."""

import contextlib
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from rosbags.interfaces import Qos

from robostage import files
from robostage.errors import RefusedError
from robostage.messages.bag_index import MCAP_NAME
from robostage.messages.bag_writer import BagWriter
from robostage.rig.loader import Lab
from robostage.stored import Finding
from robostage.takes import calibrations, disk
from robostage.takes.store import Store, seal
from robostage.takes.take import ClockStep, Record

_FLUSH_S = 0.1  # with the time that a flush takes, this is what a SIGKILL can cost
_SYNC_S = 1.0  # the same for a power cut, and it leaves little for `close` to wait on
_MAX_QUEUED_BYTES = 1 << 30
_SPARE_BYTES = 4 << 20
_CLOCK_STEP_S = 0.002
_MAX_FINDINGS = 1000


def clock_offset_ns() -> int:
    """System time minus monotonic time. The best of three, since a reading can be interrupted."""
    readings = [(time.monotonic_ns(), time.time_ns(), time.monotonic_ns()) for _ in range(3)]
    before_ns, system_ns, after_ns = min(readings, key=lambda reading: reading[2] - reading[0])
    return system_ns - (before_ns + after_ns) // 2


class Recording:
    """The bag's times are the system time at the start plus monotonic time since, so they never step."""

    def __init__(self, store: Store, lab: Lab, owed_bytes: int = 0, **texts: Any) -> None:
        """`owed_bytes` are those of earlier takes' movies that have yet to arrive."""
        self._rig = lab.rig
        self.start_offset_ns = self._offset_ns = clock_offset_ns()
        self._queue: deque[tuple[Callable[[], None], int]] = deque()
        self._queued_bytes = self._written_bytes = 0
        self._write_error: OSError | None = None
        self._closing = threading.Event()
        self._record_changed = threading.Event()
        self.topics: set[str] = set()
        try:
            if problem := disk.shortage(lab.rig, store.path, owed_bytes):
                raise RefusedError(problem)
            self._open(store, lab, texts)
        except OSError as error:
            raise RefusedError(f"can't open a take in {store.path}: {error.strerror}") from error
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._keep_writing, self._keep_syncing)]
        for thread in self._threads:
            thread.start()

    def _open(self, store: Store, lab: Lab, texts: dict[str, Any]) -> None:
        start_ns, calibration = self._now_ns(), lab.calibration()
        self.take = store.new_take(start_ns)
        self.record = Record(
            id=self.take.path.name,
            start_ns=start_ns,
            **texts,
            joint_names=lab.robot.joint_names,
            live_cameras=[camera.name for camera in lab.rig.live_cameras],
            dslrs=[camera.name for camera in lab.rig.dslrs],
            rig=lab.rig.model_dump(mode="json"),
            calibration=calibration.brief(),
        )
        with contextlib.ExitStack() as undo:
            undo.callback(shutil.rmtree, self.take.path)
            lock = files.try_lock(self.take.lock_path)
            assert lock is not None  # nobody looks at a folder that has no take.json yet
            self._lock = undo.enter_context(lock)
            files.set_aside(self.take.spare_path, _SPARE_BYTES)
            self.take.relabel()
            if lab.measured:
                calibrations.add(self.take.path, calibration, as_recorded=True)
            self.take.save(self.record)
            (self.take.path / "derived").mkdir()
            self._bag = BagWriter(self.take.bag)
            undo.pop_all()

    def _now_ns(self) -> int:
        return time.monotonic_ns() + self.start_offset_ns

    @property
    def elapsed_s(self) -> float:
        return (self._now_ns() - self.record.start_ns) / 1e9

    def add_topic(self, topic: str, type_name: str, offered: Sequence[Qos]) -> None:
        self.topics.add(topic)
        self._queue.append((partial(self._bag.add_topic, topic, type_name, offered), 0))

    def write(self, topic: str, data: bytes) -> None:
        self._queued_bytes += len(data)
        self._queue.append((partial(self._bag.write, topic, self._now_ns(), data), len(data)))

    def retitle(self, texts: Mapping[str, str]) -> None:
        for name, text in texts.items():
            setattr(self.record, name, text)
        self._record_changed.set()

    def mark_missing(self, cameras: Iterable[str]) -> None:
        if (missing := sorted(cameras)) != self.record.missing_cameras:
            self.record.missing_cameras = missing
            self._record_changed.set()

    def note(self, kind: str, message: str, ago_s: float = 0.0) -> None:
        if len(self.record.findings) < _MAX_FINDINGS:
            at_s = round(max(self.elapsed_s - ago_s, 0.0), 3)
            self.record.findings.append(
                Finding(kind=kind, message=message, at_s=at_s, severity="note" if kind == "clock_step" else "flawed")
            )
            self._record_changed.set()

    def check(self) -> str | None:
        """Call this several times a second. It notes clock steps, and says why the take must end if it must."""
        offset_ns = clock_offset_ns()
        if abs(step_s := (offset_ns - self._offset_ns) / 1e9) > _CLOCK_STEP_S:
            self._offset_ns = offset_ns
            self.record.clock_steps.append(ClockStep(at_s=round(self.elapsed_s, 3), step_s=round(step_s, 6)))
            self.note("clock_step", f"the system clock stepped by {step_s:+.3f} s")
        if self._write_error:
            return f"the disk refused a write: {self._write_error.strerror}"
        if not self.take.path.is_dir():
            return "its folder was moved or deleted"
        if disk.seconds_left(self._rig, self.take.path) < 0:
            return f"the disk is full, down to the rig's reserve of {self._rig.recording.reserve_gb:g} GB"
        if self._queued_bytes - self._written_bytes > _MAX_QUEUED_BYTES:
            return "the disk is too slow for these streams"
        if self.elapsed_s > self._rig.longest_take_s:
            return f"it reached the rig's max_take_s of {self._rig.longest_take_s:g} s"
        return None

    def close(self) -> None:
        """Return once the take is safely on the disk. If that fails, the take is left for recovery."""
        self._closing.set()
        for thread in self._threads:
            thread.join()
        if self._write_error:
            self.note("recovered", f"the end of the take was not written: {self._write_error.strerror}")
        with self._lock:
            try:
                self._bag.finish()
                seal(self.take, self.record, "recovered" if self._write_error else "complete", self._bag.index.end_ns)
            except OSError as error:
                message = f"can't close {self.take.path}: {error.strerror}. `robostage takes` will try to recover it"
                raise RefusedError(message) from error

    def _keep_writing(self) -> None:
        closing = False
        try:
            while not closing:
                closing = self._closing.wait(0 if self._queue_is_behind() else _FLUSH_S)
                for _ in range(len(self._queue)):
                    write, size = self._queue.popleft()
                    write()
                    self._written_bytes += size
                self._bag.flush()
        except OSError as error:
            self._write_error = error

    def _queue_is_behind(self) -> bool:
        return self._queued_bytes - self._written_bytes > 4 << 20

    def _keep_syncing(self) -> None:
        synced_s = time.monotonic()
        try:
            while not self._closing.wait(_FLUSH_S):
                if self._record_changed.is_set():
                    self._record_changed.clear()
                    self.take.save(self.record)
                if time.monotonic() - synced_s > _SYNC_S:
                    synced_s = time.monotonic()
                    files.sync_to_disk(self.take.bag / MCAP_NAME)
        except OSError as error:
            self._write_error = error
