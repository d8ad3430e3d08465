import numpy as np
import openvr
import pytest
from fake_steamvr import Device, FakeSystem
from transforms3d.axangles import axangle2mat

from robostage.devices.vive import Vive
from robostage.messages.motion import Buttons

GRIP, MENU, PAD = 1 << 2, 1 << 1, 1 << 32


@pytest.fixture
def steamvr(monkeypatch):
    system = FakeSystem({0: Device("HMD", openvr.TrackedDeviceClass_HMD), 1: Device("LHR-AAAA"), 2: Device("LHR-BBBB")})

    def init(application):
        assert application == openvr.VRApplication_Background
        return system

    monkeypatch.setattr(openvr, "init", init)
    monkeypatch.setattr(openvr, "shutdown", lambda: None)
    return system


def test_the_pose_has_ros_axes(steamvr):
    turned_left = axangle2mat((0, 1, 0), np.pi / 2)
    steamvr.devices[2].matrix = np.column_stack([turned_left, (0.1, 1.2, -0.3)])  # right, up and forward
    room_from_hand = Vive("lhr-bbbb").read(0).room_from_hand
    assert np.allclose(room_from_hand[:3, 3], (0.3, -0.1, 1.2), atol=1e-3)
    assert np.allclose(room_from_hand[:3, :3], axangle2mat((0, 0, 1), np.pi / 2), atol=1e-6)


@pytest.mark.parametrize(
    ("pressed", "pad", "expected"),
    [
        (GRIP, (0, 0), {"clutch": True}),
        (MENU, (0, 0), {"align": True}),
        (PAD, (0.2, 0.9), {"start": True}),
        (PAD, (0.2, -0.9), {"stop": True}),
        (PAD, (-0.9, 0.2), {"discard": True}),
        (PAD, (0.9, 0.2), {"move": True}),
        (PAD, (0.1, 0.1), {}),
        (0, (0.9, 0), {}),
    ],
)
def test_buttons(steamvr, pressed, pad, expected):
    vars(steamvr.devices[1]).update(pressed=pressed, pad=pad, trigger=0.5)
    assert Vive("LHR-AAAA").read(0).buttons == Buttons(trigger=0.5, **expected)


@pytest.mark.parametrize("change", [{"valid": False}, {"result": 201}, {"result": 300}, {"jitter_m": 0.0}])
def test_a_pose_that_is_not_being_measured_is_withheld(steamvr, change):
    vive, device = Vive("LHR-AAAA"), steamvr.devices[1]
    device.pressed = GRIP
    assert vive.read(0).room_from_hand is not None
    vars(device).update(change)
    reading = [vive.read(0.008 * n) for n in range(1, 9)][-1]
    assert (reading.room_from_hand, reading.buttons.clutch, bool(vive.problem)) == (None, True, True)


def test_it_follows_its_serial_to_another_index(steamvr):
    vive = Vive("LHR-AAAA")
    steamvr.devices[1].trigger = 0.25
    assert vive.read(0).buttons.trigger == 0.25
    steamvr.devices[1].connected = False
    assert vive.read(0.1) is vive.read(1.2) is None
    assert "LHR-AAAA is off" in vive.problem
    assert "LHR-BBBB" in vive.problem
    steamvr.devices[1], steamvr.devices[7] = steamvr.devices.pop(2), steamvr.devices[1]
    steamvr.devices[7].connected = True
    steamvr.events.append(openvr.VREvent_TrackedDeviceActivated)
    assert vive.read(1.21).buttons.trigger == 0.25


def test_it_outlasts_steamvr(steamvr):
    vive = Vive("LHR-AAAA")
    assert vive.read(0)
    steamvr.events.append(openvr.VREvent_Quit)
    assert vive.read(0.5) is None
    assert steamvr.quit_acknowledged
    assert vive.read(1.5)


@pytest.mark.parametrize(
    ("name", "words"), [("NoServerForBackgroundApp", "not running"), ("HmdNotFound", "no headset")]
)
def test_steamvrs_absence_is_explained(monkeypatch, name, words):
    def init(_):
        raise getattr(openvr.error_code, f"InitError_Init_{name}")(getattr(openvr, f"VRInitError_Init_{name}"))

    monkeypatch.setattr(openvr, "init", init)
    vive = Vive("LHR-AAAA")
    assert vive.read(0) is None
    assert words in vive.problem


def test_no_controller_is_guessed(steamvr):
    vive = Vive(None)
    assert vive.read(0) is None
    assert "controller.serial" in vive.problem


def test_pulses_are_at_least_5_ms_apart(steamvr):
    vive = Vive("LHR-BBBB")
    vive.read(0)
    for millisecond in range(30):
        vive.buzz(millisecond / 1000, 1.0)
    assert 4 <= len(steamvr.pulses) <= 6
    assert {index for index, _ in steamvr.pulses} == {2}
