import importlib.metadata
import importlib.util
import json

import pytest
from support import robostage, share_dir

from robostage import extras
from robostage.cli.launcher.description import describe
from robostage.errors import RefusedError
from robostage.takes.playback import replayed_name


def processes(file, **given):
    return {process.name: process for process in describe(file, given, {"HOME": "/home/a"}).processes}


def parameters(process):
    pairs = [process.command[i + 1].split(":=", 1) for i, word in enumerate(process.command) if word == "-p"]
    return {name: json.loads(value) for name, value in pairs}


def test_teleop_none_leaves_out_the_controller_and_its_node():
    capture = share_dir() / "launch/capture.launch.yaml"
    assert processes(capture).keys() - processes(capture, teleop="none").keys() == {"controller", "teleop"}
    assert parameters(processes(capture, teleop="none")["recorder"])["with_controller"] is False


@pytest.mark.parametrize("out", ["2027", "true", "my takes: $(env HOME) 'x' \"y\" é #1"])
def test_a_users_text_reaches_its_node_as_text(out):
    assert parameters(processes(share_dir() / "launch/capture.launch.yaml", out=out)["recorder"])["out"] == out


def test_groups_scope_variables_and_the_environment(tmp_path):
    (tmp_path / "a.yaml").write_text(
        """
launch:
  - let: {name: who, value: outer}
  - group:
      unless: $(equals $(env NOPE 'a b') x)
      children:
        - let: {name: who, value: inner}
        - set_env: {name: WHERE, value: $(env HOME)/$(var who)}
        - include: {file: $(dirname)/b.yaml, arg: [{name: rate, value: "2.5"}]}
  - node: {pkg: robostage, exec: monitor_node, name: $(var who)}
"""
    )
    (tmp_path / "b.yaml").write_text(
        """
launch:
  - arg: {name: rate}
  - node:
      {pkg: robostage, exec: monitor_node, name: $(var who), namespace: lab, respawn: true,
       remap: [{from: /a, to: /b}], param: [{name: rate, value: $(var rate)}, {name: list, value: [1, 2]}]}
"""
    )
    found = processes(tmp_path / "a.yaml")
    assert (found["inner"].environment["WHERE"], found["inner"].respawn) == ("/home/a/inner", True)
    assert ("WHERE" in found["outer"].environment, found["outer"].respawn) == (False, False)
    assert parameters(found["inner"]) == {"rate": 2.5, "list": [1, 2]}
    assert {"/a:=/b", "__ns:=/lab"} < set(found["inner"].command)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("executable: {cmd: ls}", "`executable` is not supported"),
        ("node: {pkg: robostage, exec: arm_node, launch-prefix: gdb}", "`launch-prefix` is not supported"),
        ("let: {name: a, value: $(eval 1+1)}", "eval 1.1. is not supported"),
        ("let: {name: a, value: $(var b)}", "no argument or variable 'b'"),
        ("node: {pkg: robostage, exec: nothing}", "no node 'nothing'"),
        ("node: {pkg: robostage}", "'exec' is missing"),
        ("include: {file: $(dirname)/a.yaml}", "nested more than"),
        ("nonsense", "not laid out"),
    ],
)
def test_what_is_outside_the_subset_is_rejected(tmp_path, action, cause):
    (tmp_path / "a.yaml").write_text(f"launch:\n  - {action}\n")
    with pytest.raises(RefusedError, match=f"a.yaml: .*{cause}"):
        processes(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["fly"], 2, "no command"),
        (["launch", "capture", "rgi:=sim"], 2, "no argument 'rgi'"),
        (["launch", "capture", "rig=sim"], 2, "NAME:=VALUE"),
        (["launch", "capture", "teleop:=feet"], 2, "not one of"),
        (["launch", "replay"], 2, "give take:="),
        (["launch", "capture", "rig:=nowhere.yaml"], 1, "no rig"),
        (["take", "label", "caf\udce9"], 2, "not UTF-8"),
        (["demo", "--takes", "0"], 2, "--takes"),
        (["demo", "--rig", "lab"], 1, "only runs on the twin"),
        (["takes", "/no/such/folder"], 1, "not a folder"),
    ],
)
def test_exit_status_tells_bad_usage_from_a_refusal(arguments, status, cause):
    result = robostage(*arguments)
    assert (result.returncode, result.stdout) == (status, "")
    assert cause in result.stderr


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    declared = importlib.metadata.metadata("robostage").get_all("Provides-Extra")
    for extra in set(declared) - {"dev"}:
        with pytest.raises(RefusedError, match=rf"pip install 'robostage\[{extra}\]'"):
            extras.require(extra)


@pytest.mark.parametrize(
    ("topic", "type_name", "moves_aside"),
    [
        ("/arm/command", "trajectory_msgs/msg/JointTrajectory", True),
        ("/xarm6_traj_controller/joint_trajectory", "trajectory_msgs/msg/JointTrajectory", True),
        ("/teleop/pose", "geometry_msgs/msg/PoseStamped", True),
        ("/joy", "sensor_msgs/msg/Joy", True),
        ("/joint_commands", "sensor_msgs/msg/JointState", True),
        ("/urscript_interface/script_command", "std_msgs/msg/String", True),
        ("/wheels", "geometry_msgs/msg/Twist", True),
        ("/joint_states", "sensor_msgs/msg/JointState", False),
        ("/cameras/target_view/depth/image_raw", "sensor_msgs/msg/Image", False),
        ("/tf", "tf2_msgs/msg/TFMessage", False),
    ],
)
def test_whatever_might_command_a_robot_is_replayed_aside(topic, type_name, moves_aside):
    assert replayed_name(topic, type_name, beside_an_arm=False) == ("/replay" if moves_aside else "") + topic
    assert replayed_name(topic, type_name, beside_an_arm=True) == "/replay" + topic
