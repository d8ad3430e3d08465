import contextlib
import errno
import struct
import threading
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pyrealsense2 as rs
import pytest
from support import shared

from robostage.devices import camera_feed, realsense, usb, webcam
from robostage.devices.device_clock import DeviceClock
from robostage.devices.live_camera import Frame
from robostage.errors import RefusedError
from robostage.media.video import write_h264
from robostage.rig.cameras import Camera
from robostage.twin.realsense_recording import write_recording


def camera(driver="realsense", **keys):
    return Camera(name="front", driver=driver, **keys)


def stream(rig_camera, open_camera, count):
    """The first frames of a feed, with their stamps."""
    got = []

    def keep(stamp_s, frame, lenses):
        got.append((stamp_s, frame, lenses))
        if len(got) == count:
            feed.closing.set()

    feed = camera_feed.CameraFeed(rig_camera, open_camera, keep)
    (limit := threading.Timer(20, feed.closing.set)).start()
    feed.run()
    limit.cancel()
    assert len(got) == count, feed.problem
    return feed, *zip(*got, strict=True)


@pytest.mark.parametrize("start_s", [12.0, 2**32 / 1e6 - 30])
def test_stamps_follow_a_drifting_clock_through_jitter_a_backlog_and_its_wrap(start_s):
    true_s = 500 + np.arange(1800) / 30
    device_s = (start_s + (true_s - 500) * (1 - 100e-6)) % (2**32 / 1e6)
    arrived_s = true_s + 0.02 + np.random.default_rng(0).exponential(0.005, len(true_s))
    arrived_s[600:612] = arrived_s[612]
    clock = DeviceClock()
    stamps_s = np.array([clock.monotonic_s(*times) for times in zip(device_s, arrived_s, strict=True)])
    assert np.abs(stamps_s - true_s - 0.02)[60:].max() < 0.001
    assert np.diff(stamps_s).min() > 0


def test_a_clock_that_starts_again_or_leaps_is_followed_at_once():
    clock = DeviceClock()
    device_s = [100.0, 100.1, 3.0, 3.1, 1e9, 1e9 + 0.1]
    assert [clock.monotonic_s(s, 7 + n / 10) for n, s in enumerate(device_s)] == pytest.approx(7 + np.arange(6) / 10)


def test_a_real_d435_pair_is_aligned_and_its_stall_is_recovered_from(monkeypatch):
    path, rig_camera = shared("data/realsense/single_depth_color_640x480.bag"), camera(rate_hz=6)
    monkeypatch.setattr(camera_feed, "STALL_S", 0.3)
    feed, _, frames, lenses = stream(rig_camera, lambda: realsense.RealSense(rig_camera, path), 2)
    assert feed.reopened == 2  # its one frame is never passed off as a new one
    assert lenses[0][0].matrix[0] == pytest.approx([613.204, 0, 319.939], abs=0.001)

    pipeline, config = rs.pipeline(rs.context('{"dds": {"enabled": false}}')), rs.config()
    config.enable_device_from_file(str(path))
    pipeline.start(config)
    raw = pipeline.wait_for_frames()
    depth, colour = raw.get_depth_frame(), raw.get_color_frame()
    inner, outer = depth.profile.as_video_stream_profile().intrinsics, depth.profile.get_extrinsics_to(colour.profile)
    rows, columns = np.nonzero(z_mm := np.array(depth.get_data()))
    pipeline.stop()
    rays = np.column_stack([(columns - inner.ppx) / inner.fx, (rows - inner.ppy) / inner.fy, np.ones(len(rows))])
    points_m = rays * z_mm[rows, columns, None] / 1000 @ np.reshape(outer.rotation, (3, 3)) + outer.translation
    x, y, _ = np.rint(points_m @ lenses[0][0].matrix.T / points_m[:, 2:]).astype(int).T
    seen = (x >= 0) & (x < 640) & (y >= 0) & (y < 480)
    assert np.mean(np.abs(frames[0].depth_mm[y[seen], x[seen]] / z_mm[rows, columns][seen] - 1) < 0.03) > 0.9
    assert np.array_equal(frames[0].rgb, colour.get_data())


def test_a_recording_gives_millimetres_infrared_device_time_and_a_count_of_drops(tmp_path):
    rig_camera, numbers = camera(size_px=(160, 120), infrared=True), [n for n in range(1, 40) if n not in (20, 21, 25)]

    def frame(n):
        grey, depth = np.full((120, 160), n, np.uint8), np.full((120, 160), 8000 + 10 * n, np.uint16)
        return Frame(9 + n / 30, n / 30 + n % 2 * 0.012, n, np.dstack([grey] * 3), depth, (grey + 1, grey + 2))

    write_recording(tmp_path / "a.db3", rig_camera, map(frame, numbers), depth_unit_m=0.0001)
    feed, stamps_s, frames, lenses = stream(rig_camera, lambda: realsense.RealSense(rig_camera, tmp_path / "a.db3"), 26)
    got, last = [frame.number for frame in frames], frames[-1]
    assert feed.dropped == got[-1] - got[0] + 1 - len(got) >= 3
    assert np.median(np.abs(np.diff(stamps_s) - np.diff(got) / 30)) < 0.001
    assert [(each.rgb[0, 0, 0], each.depth_mm[60, 80]) for each in frames[1:]] == [(n, 800 + n) for n in got[1:]]
    assert [grey[0, 0] - last.number for grey in last.infrared] == [1, 2]
    assert [lens.colour_from_lens[0, 3] for lens in lenses[0]] == pytest.approx([0, 0.015, 0.065])
    with pytest.raises(RefusedError, match="gives 160x120 at 30 Hz, and the rig says 640x480"):
        realsense.RealSense(camera(), tmp_path / "a.db3")


def test_a_realsense_that_is_absent_or_on_usb_2_is_refused_before_the_pipeline_waits(monkeypatch):
    monkeypatch.setattr(realsense, "find", lambda: [usb.Found("D435", "111", "1-2", "111", usb_3=False)])
    with pytest.raises(RefusedError, match=r"nothing has serial 222\. On this machine: D435 \(serial 111"):
        realsense.RealSense(camera(serial="222"), None)
    with pytest.raises(RefusedError, match="USB 2"):
        realsense.RealSense(camera(serial="111"), None)


def test_exposure_is_fixed_in_the_colour_sensors_own_unit():
    def sensor(kind):
        options = {}
        return options, SimpleNamespace(
            get_stream_profiles=lambda: [SimpleNamespace(stream_type=lambda: kind)],
            is_depth_sensor=lambda: kind == rs.stream.depth,
            supports=lambda option: option != rs.option.emitter_enabled or kind == rs.stream.depth,
            set_option=lambda option, value: options.update({option.name: value}),
        )

    (colour, one), (depth, other) = sensor(rs.stream.color), sensor(rs.stream.depth)
    realsense.set_options(SimpleNamespace(query_sensors=lambda: [one, other]), camera(exposure_s=0.005, emitter=False))
    assert colour == {"global_time_enabled": 0, "auto_exposure_priority": 0, "enable_auto_exposure": 0, "exposure": 50}
    assert depth == {"global_time_enabled": 0, "emitter_enabled": 0}


def test_a_feed_outlasts_a_replug_and_resets_a_camera_that_stalls(monkeypatch):
    monkeypatch.setattr(camera_feed, "_RETRY_S", 0.0)
    script, closed = iter([1, 2, None, "absent", 7, 8, "fails", 1]), []

    def step(*_):
        if isinstance(number := next(script), str):
            raise RefusedError(number)
        return number and Frame(number / 30, 0.0, number, np.zeros(1))

    def open_camera():
        return step() if closed == [True] and not closed.append("tried") else device

    device = SimpleNamespace(lenses=[], read=step, close=closed.append)
    feed, _, frames, _ = stream(camera(), open_camera, 5)
    assert [frame.number for frame in frames] == [1, 2, 7, 8, 1]
    assert closed == [True, "tried", False, False]
    assert not feed.problem


@pytest.fixture
def plug_webcam(tmp_path, monkeypatch):
    """Lays out sysfs as the uvcvideo driver does, with a metadata node beside each camera's."""
    monkeypatch.setattr(webcam, "SYSFS", tmp_path / "class")

    def plug(number, port, serial, model="Cheap Cam"):
        interface = tmp_path / f"devices/pci0000:00/0000:00:14.0/usb1/{port}/{port}:1.0"
        interface.mkdir(parents=True)
        if serial:
            (interface.parent / "serial").write_text(f"{serial}\n")
        for index in 0, 1:
            (node := webcam.SYSFS / f"video{number + index}").mkdir(parents=True)
            (node / "name").write_text(f"{model}\n")
            (node / "index").write_text(f"{index}\n")
            (node / "device").symlink_to(interface)

    return plug


def test_webcams_bind_by_serial_or_by_port_and_never_by_a_guess(plug_webcam):
    for device in (0, "1-1", "SN0001"), (2, "1-2.3", "SN0001"), (10, "1-4", ""), (12, "1-5", "A1B2"):
        plug_webcam(*device)
    plug_webcam(14, "2-1", "X", "Intel(R) RealSense(TM) Depth Ca")

    def path(**keys):
        return usb.choose(camera("webcam", **keys), webcam.find()).path

    assert len(webcam.find()) == 4
    assert path(serial="a1b2") == "/dev/video12"
    assert path(usb_port="1-4") == "/dev/video10"
    assert path(serial="SN0001", usb_port="1-2.3") == "/dev/video2"
    for keys, words in [
        ({"serial": "SN0001"}, "2 cameras have the serial SN0001. Give front a usb_port"),
        ({"serial": "A1B2", "usb_port": "1-4"}, "not plugged in"),
        ({}, "no serial, usb_port or file"),
    ]:
        with pytest.raises(RefusedError, match=words):
            path(**keys)


def test_a_webcams_exposure_is_fixed_or_the_lack_of_that_is_named(tmp_path, monkeypatch):
    sent = []
    (tmp_path / "video0").touch()
    monkeypatch.setattr(webcam.fcntl, "ioctl", lambda _, request, data: sent.append(struct.unpack("Ii", data)))
    webcam._set_controls(tmp_path / "video0", camera("webcam"))
    assert sent == [(0x009A0900 + 3, 0), (0x009A0900 + 1, 1), (0x009A0900 + 2, 100)]  # as in v4l2-controls.h

    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(webcam.fcntl, "ioctl", refuse)
    with pytest.raises(RefusedError, match="exposure_s: auto"):
        webcam._set_controls(tmp_path / "video0", camera("webcam"))
    webcam._set_controls(tmp_path / "video0", camera("webcam", exposure_s="Auto"))


def test_a_video_file_plays_at_its_own_pace_and_loops(tmp_path):
    path, rig_camera = tmp_path / "a.mp4", camera("webcam", size_px=(64, 48), rate_hz=25)
    write_h264(path, [np.full((48, 64, 3), (20 * n, 90, 200), np.uint8) for n in range(10)], (64, 48), Fraction(25))
    _, stamps_s, frames, _ = stream(rig_camera, lambda: webcam.Webcam(rig_camera, path), 15)
    colours = np.array([frame.rgb[9, 9] for frame in frames], int)
    assert np.abs(colours - [(20 * (n % 10), 90, 200) for n in range(15)]).max() <= 4
    assert np.median(np.diff(stamps_s)) == pytest.approx(0.04, abs=0.002)
    path.write_text("no video")
    with pytest.raises(RefusedError, match="can't open"), contextlib.closing(webcam.Webcam(rig_camera, path)):
        pass
