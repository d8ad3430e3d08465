"""All of a rig's Canons as one. A single thread compares what is with what should be, and tells each host its part."""

import socket
import threading
import time
from pathlib import Path

from robostage import files
from robostage.camera_host.protocol import Wish
from robostage.dslrs.census import Census
from robostage.dslrs.client import token_of
from robostage.dslrs.custody import Custody, Orders
from robostage.dslrs.fetcher import Fetcher
from robostage.dslrs.link import HostLink
from robostage.dslrs.report import Report
from robostage.dslrs.starter import Starter
from robostage.errors import RefusedError
from robostage.rig.loader import Lab
from robostage.takes.ledger import by_reason, pending_path
from robostage.takes.rolls import Roll
from robostage.takes.store import Store
from robostage.takes.take import Take

_IDLE_S = 0.25
_LEAST_REST_S = 0.01
_WAIT_S = 12.0
"""For a camera that is only on its way to being ready. After this it counts as missing."""
_SPARED_WAIT_S = 4.0
"""The same, where the rig lets a take do without it."""
_STATE_WORDS = {"preparing": "being set up", "armed": "finishing", "rolling": "finishing", "finishing": "finishing"}


def check_rig(lab: Lab) -> None:
    if unknown := [camera.name for camera in lab.rig.canons if camera.serial is None]:
        raise RefusedError(f"the rig gives no serial for {', '.join(unknown)}. `robostage doctor` lists those it finds")
    if not lab.rig.hosts:
        raise RefusedError("the rig has Canons, and no `hosts` that they could be plugged into")


class Array:
    def __init__(self, lab: Lab, store: Store, open_take: Take | None = None) -> None:
        check_rig(lab)
        token, self._rig, self._store = token_of(lab), lab.rig, store
        if (lock := files.try_lock(store.path / ".movies.lock")) is None:
            raise RefusedError(f"another process is fetching the movies of {store.path}")
        self._lock, self._wanted = lock, open_take
        self._wake, self._closing = threading.Event(), threading.Event()
        owner = f"{socket.gethostname()}:{store.path.resolve()}"
        self.links = {host.name: HostLink(host, token, owner, self._wake.set) for host in lab.rig.hosts}
        self._fetcher = Fetcher(lab, self.links, self._wake.set)
        self._settings = {str(camera.serial): lab.rig.settings_of(camera) for camera in lab.rig.canons}
        self._custodies: dict[Path, Custody] = {}
        self._starter: Starter | None = None
        self.last_hosts: dict[str, str] = {}
        """By serial."""
        self._waiting_since_s: dict[str, float] = {}
        self._has_started = False
        self._wrong_format: dict[str, str] = {}
        self._unreadable: list[str] = []
        self.report = Report()
        self.settled = False
        """Whether hosts and cards have done all that they can for now."""
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def follow(self, take: Take | None) -> None:
        """The cameras roll for as long as a take is given."""
        if (take and take.path) != (self._wanted and self._wanted.path):
            self._wanted = take
            self._wake.set()

    def _run(self) -> None:
        for take in self._store.takes():
            try:
                if pending_path(take.path).exists() and (ledger := take.ledger()):
                    self._custodies[take.path] = Custody(take, ledger)
            except (RefusedError, OSError) as error:
                self._unreadable.append(str(error))
        while not self._closing.is_set():
            self._wake.clear()
            start_s = time.thread_time()
            self._tend()
            self._closing.wait(max(2 * (time.thread_time() - start_s), _LEAST_REST_S))  # news comes in bursts
            self._wake.wait(_IDLE_S)

    def _tend(self) -> None:
        census, orders, problems = Census(self.links, self.last_hosts), Orders(), list(self._unreadable)
        try:
            self._open_or_close()
        except (RefusedError, OSError) as error:
            problems.append(f"the DSLRs can't join the take: {error}")
        self._fetcher.collect()
        for custody in self._custodies.values():
            custody.listen(census)
        missing, waiting = self._roll_call(census)
        if self._starter:
            self._starter.enlist(census, missing, waiting)
            self._starter.custody.open_s = time.monotonic()
        for custody in list(self._custodies.values()):
            try:
                self._keep(custody, census, orders)
            except OSError as error:
                if custody.take.path.exists():
                    problems.append(f"can't write in {custody.take.path}: {error.strerror}")
                else:
                    del self._custodies[custody.take.path]  # its movies stay on their cards
        self._tell_hosts(census, orders)
        if self._store.path.is_dir():
            self._fetcher.dispatch([c for c in self._custodies.values() if not c.changed], census, self._store.path)
        self.report = self._report(census, missing, waiting, problems)
        at_work = [at for roll in _all(orders) if (at := census.find(roll.serial)) and not at[1].offload_problem]
        busy = census.settling or self.report.pending or at_work
        self.settled = not busy and all(link.up_to_date or link.problem for link in self.links.values())

    def _open_or_close(self) -> None:
        take, starter = self._wanted, self._starter
        if starter and (take is None or take.path != starter.custody.take.path):
            self._starter = None
            starter.custody.duration_s = time.monotonic() - starter.begun_s
        if take and not self._starter:
            if take.path not in self._custodies:
                self._custodies[take.path] = Custody.begin(take, self._rig.canons)
            self._starter = Starter(self._custodies[take.path])

    def _keep(self, custody: Custody, census: Census, orders: Orders) -> None:
        if custody.changed:
            for name, entry in custody.ledger.cameras.items():
                for filed in entry.files.values():
                    self._wrong_format[name] = filed.problem
        custody.save()
        custody.order(census, orders, set(self.links))
        if not custody.unfinished and not (self._starter and self._starter.custody is custody):
            custody.finish()
            del self._custodies[custody.take.path]

    def _roll_call(self, census: Census) -> tuple[dict[str, str], dict[str, str]]:
        """The cameras that can't film, and those that can in a moment, each with the reason."""
        current, now_s = self._starter and self._starter.custody, time.monotonic()
        unsettled = {
            entry.serial
            for custody in self._custodies.values()
            for entry in custody.unfinished.values()
            if custody is not current and entry.roll and not entry.roll.closed
        }
        missing, waiting = {}, {}
        for camera in self._rig.canons:
            serial, problem = str(camera.serial), census.problem(camera)
            found, entry = census.find(serial), current and current.ledger.cameras.get(camera.name)
            if found is None and census.settling:
                waiting[camera.name] = "connecting"
            elif problem:
                missing[camera.name] = problem
            elif found and not (entry and entry.hosts) and (found[1].state != "ready" or serial in unsettled):
                waiting[camera.name] = _STATE_WORDS.get(found[1].state, "finishing")
        self._waiting_since_s = {name: self._waiting_since_s.get(name, now_s) for name in waiting}
        can_be_spared = len(missing) + len(waiting) <= self._rig.recording.max_missing_cameras and self._has_started
        for name, since_s in self._waiting_since_s.items():
            if now_s - since_s > (_SPARED_WAIT_S if can_be_spared else _WAIT_S):
                missing[name] = f"it is still {waiting.pop(name)}"
        self._has_started |= not waiting
        return missing, waiting

    def _tell_hosts(self, census: Census, orders: Orders) -> None:
        if self._wanted and not self._starter:
            return  # rather than stop cameras that may be rolling for it
        for name, mirror in census.mirrors.items():
            serials = sorted({camera.serial for camera in mirror.status.cameras} & self._settings.keys())
            parts = {
                "settings": {serial: self._settings[serial] for serial in serials},
                "adopt": tuple(orders.adopt[name]),
                "release": tuple(orders.release[name]),
            }
            self.links[name].wish(
                Wish().model_copy(update=parts | (self._starter.orders(name) if self._starter else {}))
            )

    def _report(self, census: Census, missing: dict[str, str], waiting: dict[str, str], problems: list[str]) -> Report:
        starter = self._starter
        current = starter and starter.custody
        blocked = {custody: reasons for custody, reasons in self._fetcher.blocked.items() if custody is not current}
        held = {name: why for reasons in blocked.values() for name, why in reasons.items() if why}
        if held := {name: why for name, why in held.items() if why != missing.get(name)}:
            problems.append(f"movies are held up at {by_reason(held)}")
        open_id = current.take.path.name if current else ""
        pending = [custody.take.path.name for custody, reasons in blocked.items() if not all(reasons.values())]
        warnings = {name: why for name, why in self._wrong_format.items() if why}
        for camera in self._rig.canons:
            if at := census.find(str(camera.serial)):
                offload = at[1].offload_problem * (camera.name not in held)
                if warning := "low battery" * (at[1].battery == "Low") or offload or at[1].warning:
                    warnings[camera.name] = warning
        if self._fetcher.copies_to_the_same_disk(self._store.path):
            warnings["second_copy"] = "it is on the same disk as the takes"
        return Report(
            doing="recording" if current else "fetching movies" if pending else "connecting" if waiting else "ready",
            waiting=by_reason(waiting),
            open=open_id,
            rolling=open_id if starter and starter.rolling and not starter.custody.changed else "",
            missing=missing | (current.ledger.missing if current else {}),
            pending=pending,
            failed=[custody.take.path.name for custody, reasons in blocked.items() if all(reasons.values())],
            owed_bytes=sum(custody.owed_bytes() for custody in self._custodies.values() if custody is not current),
            problem="; ".join(problems),
            warning=by_reason(warnings),
        )

    @property
    def stopped(self) -> bool:
        """Whether each host that is up has been told that no take is open."""
        return not self.report.open and all(link.up_to_date or link.problem for link in self.links.values())

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self.thread.join()
        self._fetcher.close()
        for link in self.links.values():
            link.close()
        self._lock.close()


def _all(orders: Orders) -> list[Roll]:
    return [roll for rolls in (*orders.adopt.values(), *orders.release.values()) for roll in rolls]
