"""One Canon EOS through libgphoto2. A call can hang, holding the GIL, so `canon_process` gives each its own process."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from robostage.errors import RefusedError

_MOVIE_SUFFIXES = ".MP4", ".MOV"
_RECORD = "movierecordtarget"
_WHERE_OFFERED = {"movieservoaf": "Off", "continuousaf": "Off", "autopoweroff": "0"}
_ECHO_S = 1.5
_LIVE_VIEW_SETTLE_S = 1.0
_MAX_EVENTS = 5000


class CameraError(RefusedError):
    """The connection is of no more use."""


class BusyError(RefusedError):
    """The same call may work later."""


class News(NamedTuple):
    recording: bool | None
    """None while the camera has yet to confirm a start or a stop."""
    added: list[str]
    changed: set[str]
    """The settings whose values or choices have."""


@contextlib.contextmanager
def in_words() -> Iterator[None]:
    import gphoto2 as gp

    try:
        yield
    except gp.GPhoto2Error as error:
        if error.code == gp.GP_ERROR_CAMERA_BUSY:
            raise BusyError("it is busy") from error
        if error.code == gp.GP_ERROR_IO_USB_CLAIM:
            raise CameraError("another program holds it. Stop gvfs-gphoto2-volume-monitor on its host") from error
        raise CameraError(f"it doesn't answer ({error.string}), so it may be unplugged, off or asleep") from error


class Canon:
    def __init__(self) -> None:
        import gphoto2

        self._gp = gphoto2
        self._abilities = gphoto2.CameraAbilitiesList()
        self._abilities.load()
        self._camera: Any = None
        self._added: list[str] = []
        self._changed: set[str] = set()
        self._recording = False
        self._unconfirmed: set[str] = set()
        """libgphoto2 reads back whatever it last sent. Only the camera's own event shows that a value was taken."""

    def detect(self) -> dict[str, str]:
        """The model of the Canon on each USB port."""
        return {port: model for model, port in self._abilities.detect(self._ports()).items() if "Canon" in model}

    def _ports(self) -> Any:
        ports = self._gp.PortInfoList()
        ports.load()
        return ports

    def open(self, port: str, model: str) -> str:
        """Returns the serial on the camera's base."""
        self._camera, ports = self._gp.Camera(), self._ports()
        self._camera.set_abilities(self._abilities[self._abilities.lookup_model(model)])
        self._camera.set_port_info(ports[ports.lookup_path(port)])
        self._camera.init()
        self._drain()
        self._added.clear()
        self._changed.add(_RECORD)
        return (self._get("eosserialnumber") or "").strip()

    def close(self) -> None:
        self._camera.exit()

    def _widget(self, name: str) -> Any:
        try:
            return self._camera.get_single_config(name)
        except self._gp.GPhoto2Error as error:
            if error.code not in (self._gp.GP_ERROR_BAD_PARAMETERS, self._gp.GP_ERROR_NOT_SUPPORTED):
                raise
            return None

    def _get(self, name: str) -> str | None:
        return None if (widget := self._widget(name)) is None else str(widget.get_value())

    def _put(self, name: str, value: object) -> None:
        if (widget := self._widget(name)) is None:
            raise CameraError(f"it has no {name}, so it is no Canon EOS that films by remote control")
        widget.set_value(value)
        self._camera.set_single_config(name, widget)
        self._unconfirmed.add(name)

    def _drain(self) -> None:
        for _ in range(_MAX_EVENTS):
            kind, data = self._camera.wait_for_event(0)
            if kind == self._gp.GP_EVENT_TIMEOUT:
                return
            if kind == self._gp.GP_EVENT_FILE_ADDED and data.name.upper().endswith(_MOVIE_SUFFIXES):
                self._added.append(f"{data.folder}/{data.name}")
            elif kind == self._gp.GP_EVENT_UNKNOWN and ' changed, "' in (data or ""):
                name = data.split('"')[1]
                self._changed.add(name)
                self._unconfirmed.discard(name)

    def poll(self) -> News:
        self._drain()
        if _RECORD in self._changed:
            self._recording = self._get(_RECORD) == "Card"
        news = News(None if _RECORD in self._unconfirmed else self._recording, self._added, self._changed)
        self._added, self._changed = [], set()
        return news

    def set_recording(self, on: bool) -> None:
        self._put(_RECORD, "Card" if on else "None")

    def configure(self, settings: Mapping[str, str]) -> str:
        """Get ready to film. Returns what is wrong, if anything."""
        if self._get("eosmovieswitch") == "0":
            return "its switch is not on movie"
        if self._get("output") in ("Off", "TFT"):  # `viewfinder` reads 0 whatever it was set to
            self._put("viewfinder", 1)
            time.sleep(_LIVE_VIEW_SETTLE_S)
            self._drain()
        return "; ".join(problem for name, value in settings.items() if (problem := self._apply(name, value)))

    def hold_still(self) -> str:
        """Switch off whichever of autofocus and automatic power-off it has. Returns what it wouldn't."""
        offered = {name: value for name, value in _WHERE_OFFERED.items() if self._widget(name) is not None}
        return "; ".join(problem for name, value in offered.items() if (problem := self._apply(name, value)))

    def choices(self, names: list[str]) -> dict[str, list[str]]:
        widgets = {name: widget for name in names if (widget := self._widget(name)) is not None}
        return {n: list(w.get_choices()) for n, w in widgets.items() if w.get_type() == self._gp.GP_WIDGET_RADIO}

    def _apply(self, name: str, value: str) -> str:
        if (widget := self._widget(name)) is None:
            return f"it has no setting {name}"
        if widget.get_type() not in (self._gp.GP_WIDGET_RADIO, self._gp.GP_WIDGET_MENU, self._gp.GP_WIDGET_TEXT):
            return f"{name} is an action or a range, and only settings with labels can be applied"
        if name in self._unconfirmed or not same_label(widget.get_value(), value):
            # The library would forward a value that the camera doesn't list.
            choices = [value] if widget.get_type() == self._gp.GP_WIDGET_TEXT else list(widget.get_choices())
            if (label := next((choice for choice in choices if same_label(choice, value)), None)) is None:
                offered = ", ".join(choices[:40]) or f"only {widget.get_value()}"
                return f"it doesn't offer {name} {value}, but {offered}. Is its dial on M?"
            try:
                self._put(name, label)
            except self._gp.GPhoto2Error as error:
                if error.code not in (
                    self._gp.GP_ERROR,
                    self._gp.GP_ERROR_NOT_SUPPORTED,
                    self._gp.GP_ERROR_BAD_PARAMETERS,
                ):
                    raise
                return f"it refuses {name} {value}"
            deadline_s = time.monotonic() + _ECHO_S
            while name in self._unconfirmed and time.monotonic() < deadline_s:
                time.sleep(0.02)
                self._drain()
            if name in self._unconfirmed:
                return f"it ignores {name} {value}"
            if not same_label(kept := self._get(name) or "", value):
                return f"it keeps {name} {kept} in place of {value}"
        return ""

    def read_settings(self, names: list[str]) -> dict[str, str]:
        return {name: "unknown" if name in self._unconfirmed else self._get(name) or "absent" for name in names}

    def supplies(self) -> tuple[int, str]:
        """The card's free bytes, and the battery's level."""
        cards = self._camera.get_storageinfo()
        free_kib = [card.freekbytes for card in cards if card.access == self._gp.GP_STORAGEINFO_AC_READWRITE]
        return 1024 * max(free_kib, default=0), self._get("batterylevel") or "unknown"

    def movies(self, folder: str = "/") -> dict[str, int]:
        """The size of each, by path. The list is the library's, which only events and a new connection update."""
        sizes = {}
        for name in self._camera.folder_list_files(folder).keys():  # noqa: SIM118 (no dict)
            if name.upper().endswith(_MOVIE_SUFFIXES):
                sizes[f"{folder}/{name}"] = self._camera.file_get_info(folder, name).file.size
        for name in self._camera.folder_list_folders(folder).keys():  # noqa: SIM118
            sizes |= self.movies(f"{folder.rstrip('/')}/{name}")
        return sizes

    def read(self, path: str, offset: int, size: int) -> bytearray:
        data = bytearray(size)
        count = self._camera.file_read(*_split(path), self._gp.GP_FILE_TYPE_NORMAL, offset, memoryview(data))
        if count != size:
            raise CameraError(f"it gave {count} bytes of {path} in place of {size}")
        return data

    def delete(self, path: str) -> None:
        self._camera.file_delete(*_split(path))

    def preview(self) -> bytes:
        file = self._camera.capture_preview()
        return bytes(file.get_data_and_size())


def _split(path: str) -> tuple[str, str]:
    return str(PurePosixPath(path).parent), PurePosixPath(path).name


def same_label(one: str, other: str) -> bool:
    """F8.0, f/8 and 8 are one aperture."""
    return _plain(one) == _plain(other)


def _plain(label: str) -> str:
    label = label.strip().lower()
    with contextlib.suppress(ValueError):
        return f"{float(label.removeprefix('f').removeprefix('/').replace(',', '.')):g}"
    return label
