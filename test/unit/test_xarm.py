"""The driver, through the unmodified SDK, against the emulated control box."""

import contextlib
import json
import socket
import threading
import time

import numpy as np
import pytest
from support import robostage, sim_rig, write_rig

from robostage.devices.servo_stream import ServoStream
from robostage.devices.xarm import XArm
from robostage.devices.xarm_link import LinkError, XArmLink
from robostage.errors import RefusedError
from robostage.nodes.isolation import current_domain
from robostage.rig.loader import load_lab
from robostage.twin.control_box import COLLISION, PAUSED, READY, ControlBox
from robostage.twin.world import World

SET_STATE, CLEAR_ERROR, SERVO, GRIPPER_TARGET = 12, 16, 29, 0x0700


def until(condition, timeout_s=5):
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.005)


@pytest.fixture
def lab(tmp_path):
    arm = {"driver": "xarm", "emulated": True, "port": 5502, "home_rad": sim_rig()["arm"]["home_rad"]}
    return load_lab(write_rig(tmp_path, arm=arm | {"payload": {"mass_kg": 1.25}}))


@pytest.fixture
def address(lab):
    return lab.rig.arm.box_address(current_domain())


@pytest.fixture
def box(lab, address):
    world, done = World(lab), threading.Event()
    box = ControlBox(address, lab.rig.arm.port, world.arm_state())

    def run():
        while not done.wait(0.0035):
            world.target = box.target
            world.advance(0.004)
            box.report(time.monotonic(), world.arm_state())

    thread = threading.Thread(target=run)
    thread.start()
    yield box
    done.set()
    thread.join()
    box.close()


class Driven:
    def __init__(self, lab, address):
        self.states = []
        self.arm = XArm(lab, address, lambda _, state: self.states.append(state))

    def close(self):
        self.arm.close()

    def ready(self):
        until(lambda: "waiting to be resumed" in self.arm.problem)
        self.arm.resume()

    def stream(self, seconds, rad_s=0.5, opening_m_s=0.0):
        """As the filter does."""
        target = self.arm.target
        for _ in range(round(seconds / 0.004)):
            time.sleep(0.004)
            target = target + np.array([rad_s, 0, 0, 0, 0, 0, opening_m_s]) * 0.004
            self.arm.command(time.monotonic(), target)


@pytest.fixture
def driven(lab, address, box):
    with contextlib.closing(Driven(lab, address)) as driven:
        yield driven


def sent(box):
    return np.array([q for _, q in box.servo_log])


def test_the_sdk_with_its_default_settings_works_against_the_emulator(box, address, lab, monkeypatch):
    from xarm.core.config.x_config import XCONF
    from xarm.wrapper import XArmAPI

    monkeypatch.setattr(XCONF.SocketConf, "TCP_CONTROL_PORT", lab.rig.arm.port)
    sdk = XArmAPI(address, forbid_uds=True)
    socket.setdefaulttimeout(None)
    try:
        until(lambda: sdk.angles[1] != 0)
        assert sdk.angles[:6] == pytest.approx(np.degrees(lab.rig.arm.home_rad), abs=0.01)
        assert sdk.set_servo_angle_j(sdk.angles) == 9
        assert (sdk.motion_enable(), sdk.set_mode(1), sdk.set_state(0), sdk.set_servo_angle_j(sdk.angles)) == (0,) * 4
        assert sdk.get_gripper_position() == (0, 850)
        assert sdk.set_servo_angle_j([90, 0, -10, 0, 0, 0]) == 1
        assert sdk.get_err_warn_code() == (0, [24, 0])
    finally:
        sdk.disconnect()


def test_connecting_moves_nothing_and_leaves_the_process_as_it_was(driven, box, lab, capsys):
    until(lambda: len(driven.states) > 5)
    assert driven.states[-1].position == pytest.approx([*lab.rig.arm.home_rad, 0.085], abs=1e-3)
    assert abs(driven.states[-1].effort[1]) > 3
    driven.arm.command(0.0, driven.states[-1].position + 0.01)
    time.sleep(0.05)
    assert not {SET_STATE, CLEAR_ERROR, SERVO, 11, 19} & set(box.requests)
    assert (socket.getdefaulttimeout(), capsys.readouterr().out) == (None, "")


def test_the_first_target_is_the_measured_pose_in_radians(driven, box, lab):
    driven.ready()
    assert sent(box)[0] == pytest.approx(lab.rig.arm.home_rad, abs=1e-3)
    assert (box.state, box.mode, box.payload_kg) == (READY, 1, 1.25)
    driven.stream(0.4)
    until(lambda: driven.states[-1].position[0] == pytest.approx(0.2, abs=0.01))
    assert max(state.velocity[0] for state in driven.states) > 0.3
    assert max(state.acceleration[0] for state in driven.states) > 3


def test_a_slow_gripper_never_stalls_the_stream(driven, box):
    driven.ready()
    box.gripper_delay_s = 0.15
    driven.stream(0.8, opening_m_s=-0.05)
    assert np.diff([arrived_ns for arrived_ns, _ in box.servo_log])[1:].max() < 0.1e9
    assert driven.arm.problem == ""
    until(lambda: driven.states[-1].position[-1] == pytest.approx(0.045, abs=0.001))


def test_the_gripper_hears_nothing_until_its_command_changes(driven, box):
    driven.ready()
    driven.stream(0.2)
    assert GRIPPER_TARGET not in box.gripper_registers


def test_a_short_stall_is_made_up_gently_and_a_long_one_stops_the_arm(driven, box):
    driven.ready()
    box.stall(0.04)
    driven.stream(0.6)
    assert driven.arm.problem == ""
    box.stall(0.19)
    driven.stream(0.5)
    assert "stalled" in driven.arm.problem
    assert np.abs(np.diff(sent(box), axis=0)).max() <= 1.1 * 0.008 * 1.0
    assert box.error == 0


def test_the_stream_catches_up_at_a_tenth_over_its_pace():
    stream, path = ServoStream(np.zeros(1), max_speed_rad_s=1.0), []
    for step in range(1, 400):
        stream.add(step * 0.004, np.array([step * 0.002]))
        if not 50 <= step < 70:
            path.append(stream.next(step * 0.004)[0])
    assert np.sort(np.diff(path))[-2:] == pytest.approx([0.0022, 0.0044])
    assert path[-1] == pytest.approx(399 * 0.002)


def test_a_fault_is_explained_and_stays_until_it_is_cleared(driven, box):
    driven.ready()
    box.fault(COLLISION)
    box.requests.clear()
    driven.stream(0.1)
    until(lambda: "C31: Collision" in driven.arm.problem)
    with pytest.raises(RefusedError, match=r"C31.*robostage arm clear"):
        driven.arm.resume()
    assert not {SET_STATE, CLEAR_ERROR} & set(box.requests)
    driven.arm.clear_fault()
    assert (box.error, bool(driven.arm.problem)) == (0, True)
    driven.arm.resume()
    assert (box.state, driven.arm.problem) == (READY, "")


def test_an_emergency_stop_cannot_be_cleared_while_its_button_is_in(driven, box):
    driven.ready()
    box.press_stop_button()
    until(lambda: "Emergency Stop Button" in driven.arm.problem)
    with pytest.raises(RefusedError, match="still there"):
        driven.arm.clear_fault()


def test_a_gripper_fault_stops_the_arm(driven, box):
    driven.ready()
    box.fail_gripper(11)
    until(lambda: "G11: Gripper Current Overlimit" in driven.arm.problem)
    driven.arm.clear_fault()
    box.fail_gripper(11)  # this time while the arm is stopped for another reason
    with pytest.raises(RefusedError, match="G11"):
        driven.arm.resume()
    driven.arm.clear_fault()
    driven.arm.resume()


def test_a_pause_stops_the_arm_and_blocks_nothing(driven, box):
    driven.ready()
    box.state = PAUSED
    driven.stream(0.1, opening_m_s=-0.05)
    until(lambda: "paused" in driven.arm.problem)
    count = len(driven.states)
    until(lambda: len(driven.states) > count + 10)


@pytest.mark.parametrize("how", ["disconnect", "silence"])
def test_after_a_lost_connection_the_arm_stays_stopped(driven, box, lab, how):
    driven.ready()
    box.disconnect() if how == "disconnect" else (box.stall(1.5), box.mute(1.5))
    driven.stream(0.4)
    until(lambda: "waiting to be resumed" in driven.arm.problem, 15)
    count = len(box.servo_log)
    driven.stream(0.1)
    assert len(box.servo_log) == count
    assert (
        min(abs(state.position[2]) for state in driven.states) > 0.7
    )  # never the zeros that the SDK gives for silence
    driven.arm.resume()


def test_not_a_number_never_reaches_the_box(box, address, lab):
    with contextlib.closing(XArmLink(address, lab.rig.arm.port)) as link, pytest.raises(LinkError):
        link.servo(np.full(6, np.nan))
    assert not box.servo_log


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [("serial", "XI1305123456AB", "is a real one"), ("firmware", "1.11.0", "older than 2.1")],
)
def test_the_wrong_box_is_refused(box, lab, address, name, value, words):
    setattr(box, name, value)
    with contextlib.closing(Driven(lab, address)) as driven:
        until(lambda: words in driven.arm.problem)
        with pytest.raises(RefusedError, match=words):
            driven.arm.resume()
    assert set(box.requests) <= {1, 15}  # it only asked


def test_the_doctor_examines_the_arm_without_touching_it(box, lab):
    def finding():
        result = robostage("doctor", "--rig", lab.path, "--json")
        return result.returncode, next(each for each in json.loads(result.stdout) if each["check"] == "arm")["message"]

    status, message = finding()
    assert (status, "firmware 2.5.5" in message, "85 mm" in message) == (0, True, True)
    box.fault(COLLISION)
    status, message = finding()
    assert (status, "C31" in message, "robostage arm clear" in message) == (1, True, True)
    assert not {SET_STATE, CLEAR_ERROR, SERVO, 11, 19} & set(box.requests)


def test_the_doctor_says_what_the_example_rig_still_needs():
    result = robostage("doctor", "--rig", "lab", "--json")
    findings = {each["check"]: each for each in json.loads(result.stdout)}
    assert (result.returncode, findings["home"]["level"]) == (1, "ok")
    assert "arm.address" in findings["arm"]["message"]
    assert "gen_kinematics_params" in findings["arm calibration"]["message"]
    assert "dslr00" in findings["camera calibration"]["message"]


def test_a_box_that_never_answers_is_given_up_on(box, address, lab):
    box.stall(4.0)
    with pytest.raises(LinkError, match="no control box answers"):
        XArmLink(address, lab.rig.arm.port)
