import re

import numpy as np
import pytest
import yaml
from support import share_dir
from transforms3d.euler import mat2euler

from robostage.errors import RefusedError
from robostage.rig.frames import world_from_link
from robostage.rig.loader import load_lab
from robostage.rig.schema import Rig

SIM = (share_dir() / "params/rigs/sim.yaml").read_text()


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    return load_lab(tmp_path / "mine.yaml")


def test_shipped_rigs_have_the_promised_cameras():
    sim, sim86 = load_lab("sim").rig, load_lab("sim86").rig
    assert (len(sim.live_cameras), len(sim.dslrs)) == (3, 12)
    assert (len(sim86.live_cameras), len(sim86.dslrs)) == (3, 86)
    assert [camera.link for camera in sim.live_cameras] == ["link_base", "link_base", "link6"]


def test_the_dome_is_even_and_aims_at_its_centre():
    rig = load_lab("sim86").rig
    mounts = np.array([camera.link_from_camera for camera in rig.dslrs])
    to_centre = rig.dome.centre_m - mounts[:, :3, 3]
    assert np.allclose(to_centre, mounts[:, :3, 2] * rig.dome.radius_m)
    assert (mounts[:, 2, 1] < 0).all()  # upright
    apart = np.linalg.norm(to_centre[:, None] - to_centre, axis=2) + 9 * np.eye(86)
    assert apart.min() > 0.18


def test_the_lab_example_names_no_device():
    lab = load_lab("lab")
    assert not lab.rig.simulated
    assert [lab.rig.arm.address, *(host.address for host in lab.rig.hosts)] == [None, None]
    assert not re.search(r"\d+\.\d+\.\d+\.\d+", lab.path.read_text())


@pytest.mark.parametrize(
    ("old", "new", "key", "fix"),
    [
        ("fence:", "fense:", "fense", "Did you mean `fence`"),
        ("  radius_m: 1.0", "  radius_mm: 1000", "dome.radius_mm", "Write `radius_m`, with the value in metres"),
        ("  fov_deg: 65", "  fov_rad: 1.1", "dome.fov_rad", "in degrees"),
        ("  fov_deg: 65", "  fov_deg: 1.1", "dome.fov_deg", "in degrees"),
        ("max: [0.7,", "max: [700,", "fence.max[0]", "write 0.7"),
        ("max: [0.7,", "max: [70 cm,", "fence.max[0]", "plain number, in metres"),
        ("radius_m: 1.0", "radius_m: 1,0", "dome.radius_m", "plain number"),
        ("radius_m: 1.0", "radius_m: .nan", "dome.radius_m", "number"),
        ("max: [0.7,", "max: [-0.7,", "fence.min", "Swap them"),
        ("[0, -0.5,", "[0, -30,", "arm.home_rad[1]", "write -0.524"),
        ("[0, -0.5,", "[-0.5,", "arm.home_rad", "6 angles"),
        ("speed_m_s: 0.6", "speed_m_s: 250", "arm.max_tool_speed_m_s", "not millimetres"),
        ("name: side", "name: Front", "cameras[1].name", "another camera has the name"),
        ("name: side", "name: dslr03", "cameras[1].name", "another camera has the name"),
        ("name: side", "name: ../side", "cameras[1].name", "legal ROS name"),
        ("link: link6", "link: link9", "cameras[2].link", "link_tcp"),
        ("    up: [1, 0, 0]", "    up: [-0.085, 0, 0.18]", "cameras[2].look_at_m", "another `up`"),
        ("driver: twin\n  home", "driver: xarm\n  home", "cameras[0].driver", "the rig's arm is real"),
        ("light:\n  driver: twin", "light:\n  driver: twin\n  pin: 0", "light.pin", "for the `gpio` driver"),
        (
            "light:\n  driver: twin",
            "light:\n  driver: twin\n  pattern_s: [0.1, 0.2, 0.1]",
            "light.pattern_s",
            "seizure",
        ),
        ("light:\n  driver: twin", "light:\n  driver: host\n  host: pi", "light.host", "not under `hosts`"),
        ("name: side", "name: side\n    usb_port: 1-2", "cameras[1].usb_port", "only a realsense or webcam"),
        ("name: side", "name: side\n    exposure_s: 10", "cameras[1].exposure_s", "0.2"),
        ("light:", "hosts: [{name: a, address: 'http://a'}]\nlight:", "hosts[0].address", "Write that alone"),
        ("  count: 12", "  count: 12\n  count: 13", "dome.count", "twice"),
        ("  count: 12", "  count: 100000", "dome.count", "256"),
        ("fence:", "keep_out: [{name: a, min: [0, 0, 0]}]\nfence:", "keep_out[0]", "either `min` and `max`"),
        ("  home_rad", "  address: xarm.local\n  home_rad", "arm.address", "IPv4"),
        ("  home_rad", "  payload: {mass_kg: 820}\n  home_rad", "arm.payload.mass_kg", "not grams"),
        ("  home_rad", "  joint_limits_rad: {joint2: [-90, 90]}\n  home_rad", "arm.joint_limits_rad.joint2", "radians"),
        ("  home_rad", "  joint_limits_rad: {elbow: [-1, 1]}\n  home_rad", "arm.joint_limits_rad.elbow", "joint6"),
        ("twin\n  home", "xarm\n  emulated: yes\n  address: 203.0.113.9\n  home", "arm.address", "loopback"),
        ("  count: 12\n", "", "dome.count", "missing"),
        ("  driver: twin\n  home", "  driver: twin\n  urdf: nowhere.urdf\n  home", "arm.urdf", "Give its path"),
    ],
)
def test_a_mistake_gives_the_file_the_key_and_the_fix(tmp_path, old, new, key, fix):
    assert old in SIM
    with pytest.raises(RefusedError) as refusal:
        load(tmp_path, SIM.replace(old, new))
    assert re.match(rf".*mine\.yaml:\d+: {re.escape(key)}: .*{re.escape(fix)}", str(refusal.value))
    assert "\n" not in str(refusal.value)


def test_a_mistake_gives_its_line(tmp_path):
    line = SIM.splitlines().index("  count: 12") + 1
    with pytest.raises(RefusedError, match=f"mine.yaml:{line}: "):
        load(tmp_path, SIM.replace("count: 12", "cuont: 12"))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (SIM.replace("\n", "\r\n"), "utf-8-sig"),
        (SIM, "utf-16"),
        ("---\n" + SIM.replace("\n", "  \n\n"), "utf-8"),
        (SIM.replace("driver: twin", "Driver: TWIN").replace("fence:", "FENCE:"), "utf-8"),
        (SIM.replace("radius_m: 1.0", "radius_m: '1e0'"), "utf-8"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, lab, text, encoding):
    assert load(tmp_path, text, encoding).rig.model_dump() == lab.rig.model_dump()


def test_words_and_serials_stay_text(tmp_path):
    camera = load(tmp_path, SIM.replace("name: side", "name: no\n    serial: 001234567012")).rig.cameras[1]
    assert (camera.name, camera.serial) == ("no", "001234567012")


def test_a_rig_may_have_no_light(tmp_path):
    assert load(tmp_path, SIM.replace("light:\n  driver: twin", "light: none")).rig.light is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no `key: value`"),
        ("arm:\n\tdriver: twin", "not tabs"),
        ("a: " + "[" * 5000, "nested"),
        ("#" * 2_000_000, "limit"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "values"),
    ],
    ids=["empty", "tabs", "deep", "large", "aliases"],
)
def test_what_is_no_rig_is_refused(tmp_path, text, cause):
    with pytest.raises(RefusedError, match=cause):
        load(tmp_path, text)


def test_an_unknown_rig_lists_the_shipped_ones():
    with pytest.raises(RefusedError, match="lab, sim, sim4, sim86, sim_hands"):
        load_lab("simm")


def test_a_real_rig_is_slow_unless_it_says_otherwise(tmp_path):
    arm = load(
        tmp_path,
        "arm: {driver: xarm, home_rad: [0, -0.5, -0.75, 0, 1.25, 0]}\nfence: {min: [-1, -1, 0], max: [1, 1, 1]}",
    ).rig.arm
    assert (arm.max_joint_speed_rad_s, arm.max_tool_speed_m_s, arm.box_address(0)) == (1.0, 0.25, None)


def test_an_arms_own_kinematics_and_tool_offset_move_its_tool(tmp_path, lab):
    origins = {
        joint.name: dict(
            zip(
                ["x", "y", "z", "roll", "pitch", "yaw"],
                [*joint.parent_from_joint[:3, 3].tolist(), *mat2euler(joint.parent_from_joint[:3, :3])],
                strict=True,
            )
        )
        for joint in lab.robot.arm_joints
    }
    origins["joint1"]["z"] += 0.002
    (tmp_path / "mine_kinematics.yaml").write_text(yaml.safe_dump({"kinematics": origins}))
    text = SIM.replace("  home_rad", "  kinematics: mine_kinematics.yaml\n  tool_offset_m: [0, 0, 0.2]\n  home_rad")
    moved = world_from_link(load(tmp_path, text).robot, "link_tcp", {}) - world_from_link(lab.robot, "link_tcp", {})
    assert np.allclose(moved[:3, 3], (0, 0, 0.002 - 0.028), atol=1e-6)
    origins["joint3"]["y"] = -0.2
    (tmp_path / "mine_kinematics.yaml").write_text(yaml.safe_dump({"kinematics": origins}))
    with pytest.raises(RefusedError, match=r"kinematics.joint3: .*another model"):
        load(tmp_path, text)


@pytest.mark.parametrize("name", ["sim", "emulated", "lab"])
def test_a_rig_reads_back_from_a_take(name):
    rig = load_lab(name).rig
    assert Rig.model_validate(rig.model_dump(mode="json")).model_dump() == rig.model_dump()
