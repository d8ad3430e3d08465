"""A Canon 250D as libgphoto2's own EOS driver sees it. Its public attributes are faults to inject."""

import math
import random
import struct
import time
from collections.abc import Callable
from fractions import Fraction

from robostage.twin import ptpip
from robostage.twin.canon_card import CardMovie, Film, size_on_card

BUSY, _UNSUPPORTED, _NO_OBJECT = 0x2019, 0x2005, 0x2009
APERTURE, SHUTTER, ISO, WHITE_BALANCE = 0xD101, 0xD102, 0xD103, 0xD109
BATTERY, AUTO_POWER_OFF, SERVO_AF, CONTINUOUS_AF, MOVIE_SWITCH = 0xD111, 0xD114, 0xD179, 0xD1C9, 0xD1C2
_SERIAL, _EVF_OUTPUT, _EVF_MODE, _RECORD = 0xD1AF, 0xD1B0, 0xD1B1, 0xD1B8
_TO_CARD = 4
_OBJECT_ADDED, _VALUE, _CHOICES = 0xC181, 0xC189, 0xC18A
_STORAGE, _DCIM, _FOLDER, _ROOT = 0x20001, 1, 2, 0xFFFFFFFF
_ASSOCIATION, _MP4 = 0x3001, 0xB982
_IGNORED_OPERATIONS = [0x1002, 0x1003, 0x910F, 0x9114, 0x911D]
_LONGEST_S = 29 * 60 + 59
_FACTORY = {
    APERTURE: (0x30, [0x28, 0x30, 0x38, 0x40]),
    SHUTTER: (0x68, [0x68, 0x6D, 0x75, 0x78, 0x80]),
    ISO: (0x48, [0x48, 0x60, 0x68, 0x70]),
    WHITE_BALANCE: (0, [0, 1, 2, 3, 4]),
    BATTERY: (2, []),
    AUTO_POWER_OFF: (30, []),
    SERVO_AF: (1, [0, 1]),
    CONTINUOUS_AF: (1, [0, 1]),
    MOVIE_SWITCH: (1, []),
    _EVF_OUTPUT: (0, [0, 1, 2]),
    _EVF_MODE: (1, [0, 1]),
    _RECORD: (0, [4, 0, 3]),
}


class EmulatedCanon:
    def __init__(self, name: str, serial: str, film: Film, bytes_per_s: float) -> None:
        self.name, self.serial, self.film, self.bytes_per_s = name, serial, film, bytes_per_s
        self.values = {code: value for code, (value, _) in _FACTORY.items()}
        self.choices = {code: choices for code, (_, choices) in _FACTORY.items()}
        self.busy = self.hung = self.announces_nothing = self.reads_while_rolling = self.reuses_names = False
        self.ignored: set[int] = set()
        """The properties whose new values it accepts, and drops."""
        self.rate_hz, self.date = Fraction(30000, 1001), "20000101T000000"
        self.card_bytes, self.split_bytes = 64_000_000_000, 0xFFFF0000
        self.start_delay_s, self.writing_s = random.Random(serial).uniform(0.1, 0.45), 0.8
        self.card: dict[int, CardMovie] = {}
        self.filmed: list[CardMovie] = []
        """Every movie that it has finished, deleted or not."""
        self.told_to_record_s: list[float] = []
        self.on_delete: Callable[[CardMovie], object] = lambda movie: film.discard(movie.shot)
        self._events: list[bytes] = []
        self._since_s: float | None = None
        """When the movie that it is writing began."""
        self._stopped_s = math.inf
        self._handle = _FOLDER

    @property
    def rolling(self) -> bool:
        return self._since_s is not None and self._stopped_s == math.inf

    @property
    def free_bytes(self) -> int:
        return max(self.card_bytes - sum(movie.size for movie in list(self.card.values())), 0)

    def change(self, code: int, value: int, choices: list[int] | None = None) -> None:
        """As its own dials would."""
        self.values[code] = value
        self._event(_VALUE, struct.pack("<II", code, value))
        if (choices := self.choices[code] if choices is None else choices) or self.choices[code]:
            self.choices[code] = choices
            self._event(_CHOICES, struct.pack("<II", code, 3) + ptpip.array("I", choices))

    def press_record(self) -> None:
        if self.rolling:
            self._stopped_s = max(time.monotonic(), (self._since_s or 0) + 0.1)
            self.change(_RECORD, 0)
        elif self._since_s is None and self.free_bytes:
            self._since_s = time.monotonic() + self.start_delay_s

    def switch_off(self, lose_movie: bool = False) -> None:
        if lose_movie:
            self._since_s, self._stopped_s = None, math.inf
        elif self.rolling:
            self.press_record()
        self.values |= {_RECORD: 0, _EVF_OUTPUT: 0}

    def _event(self, code: int, body: bytes) -> None:
        self._events.append(struct.pack("<II", len(body) + 8, code) + body)

    def catch_up(self) -> None:
        """Do what has come due since it was last spoken to."""
        now_s = time.monotonic()
        while (since_s := self._since_s) is not None and since_s <= now_s:
            if self.rolling and self.values[_RECORD] != _TO_CARD:
                self.change(_RECORD, _TO_CARD)
            full_s = since_s + min(self.free_bytes / self.bytes_per_s, _LONGEST_S)
            split_s = since_s + self.split_bytes / self.bytes_per_s
            if split_s < min(now_s, full_s, self._stopped_s - 0.1):
                self._write(since_s, split_s)
                self._since_s = split_s
            elif self.rolling and full_s < now_s:
                self._stopped_s = full_s
                self.change(_RECORD, 0)
            elif self._stopped_s + self.writing_s < now_s:
                self._write(since_s, self._stopped_s)
                self._since_s, self._stopped_s = None, math.inf
            else:
                return

    def _write(self, start_s: float, end_s: float) -> None:
        shot = self.film.shoot(self.name, start_s, end_s, self.rate_hz)
        highest = max((int(movie.name[4:8]) for movie in self.card.values()), default=0)
        name = f"MVI_{1 + (highest if self.reuses_names else len(self.filmed)):04}.MP4"
        movie = CardMovie(name, size_on_card(shot, end_s - start_s, self.bytes_per_s), start_s, end_s, shot)
        self._handle += 1
        self.card[self._handle] = movie
        self.filmed.append(movie)
        if not self.announces_nothing:
            head = struct.pack("<IIH10xII4x", self._handle, _STORAGE, _MP4, movie.size, _FOLDER)
            self._event(_OBJECT_ADDED, head + name.encode() + bytes(4))

    def operate(self, code: int, parameters: list[int], data: bytes) -> bytes | int:
        self.catch_up()
        operations: dict[int, Callable[[], bytes | int]] = {
            0x1001: lambda: self._device_info([*operations, *_IGNORED_OPERATIONS]),
            0x1004: lambda: ptpip.array("I", [_STORAGE]),
            0x9101: lambda: ptpip.array("I", [_STORAGE]),
            0x1005: self._storage_info,
            0x9102: self._storage_info,
            0x1007: lambda: self._children(parameters[2]),
            0x1008: lambda: self._object_info(parameters[0]),
            0x100B: lambda: self._delete(parameters[0]),
            0x101B: lambda: self._read(*parameters[:3]),
            0x9110: lambda: self._set(*struct.unpack_from("<II", data, 4)),
            0x9115: self._describe_all,
            0x9116: self._take_events,
            0x9153: self._preview,
        }
        return operations[code]() if code in operations else ptpip.OK if code in _IGNORED_OPERATIONS else _UNSUPPORTED

    def _device_info(self, operations: list[int]) -> bytes:
        lists = [operations, [_OBJECT_ADDED], [], [0x3801], [_ASSOCIATION, _MP4]]
        names = "Canon Inc.", "Canon EOS 250D", "3-1.0.1", self.serial.encode().hex()
        head = struct.pack("<HIH", 100, 11, 100) + ptpip.string("") + bytes(2)
        return head + b"".join(ptpip.array("H", values) for values in lists) + b"".join(map(ptpip.string, names))

    def _storage_info(self) -> bytes:
        head = struct.pack("<HHHQQI", 4, 3, 0, self.card_bytes, self.free_bytes, 0xFFFFFFFF)
        return head + ptpip.string("SD") + ptpip.string("EOS_DIGITAL")

    def _children(self, parent: int) -> bytes:
        handles = {_ROOT: [_DCIM], _DCIM: [_FOLDER], _FOLDER: list(self.card), 0: [_DCIM, _FOLDER, *self.card]}
        return ptpip.array("I", handles.get(parent, []))

    def _object_info(self, handle: int) -> bytes | int:
        if movie := self.card.get(handle):
            name, parent, kind, size = movie.name, _FOLDER, _MP4, movie.size
        elif handle in (_DCIM, _FOLDER):
            name, parent, kind, size = "DCIM" if handle == _DCIM else "100CANON", handle - 1, _ASSOCIATION, 0
        else:
            return _NO_OBJECT
        head = struct.pack("<IHHI26xIH8x", _STORAGE, kind, 0, size, parent, kind == _ASSOCIATION)
        return head + b"".join(map(ptpip.string, [name, self.date, self.date, ""]))

    def _read(self, handle: int, offset: int, count: int) -> bytes | int:
        if self.busy or (self._since_s is not None and not (self.rolling and self.reads_while_rolling)):
            return BUSY
        if handle not in self.card:
            return _NO_OBJECT
        data = self.card[handle].read(offset, count)
        return BUSY if data is None else data

    def _delete(self, handle: int) -> int:
        if self.busy or self._since_s is not None:
            return BUSY
        if handle not in self.card:
            return _NO_OBJECT
        self.on_delete(self.card.pop(handle))
        return ptpip.OK

    def _set(self, code: int, value: int) -> int:
        if self.busy or (self._since_s is not None and not self.rolling):
            return BUSY
        if code == _RECORD and code not in self.ignored:
            self.told_to_record_s += [time.monotonic()] * (value == _TO_CARD)
            if (value == _TO_CARD) != self.rolling and (self.rolling or self.values[_EVF_OUTPUT]):
                self.press_record()
        elif code not in self.ignored:
            self.change(code, value if value in self.choices[code] or not self.choices[code] else self.values[code])
        return ptpip.OK

    def _describe_all(self) -> int:
        self._events.clear()
        for code, value in self.values.items():
            self.change(code, value)
        self._event(_VALUE, struct.pack("<I", _SERIAL) + self.serial.encode() + bytes(4))
        return ptpip.OK

    def _take_events(self) -> bytes:
        events = [self._events.pop(0) for _ in range(len(self._events))]
        return b"".join(events) + struct.pack("<II", 8, 0)

    def _preview(self) -> bytes:
        jpeg = self.film.preview(self.name)
        return struct.pack("<II", len(jpeg) + 8, 1) + jpeg
