import numpy as np
import pytest
import yaml
from support import list_takes, listen, read_bag, robostage, sim_rig

from robostage.geometry import poses
from robostage.messages import topics
from robostage.nodes.peers import Status
from robostage.rig.calibration import read_calibration
from robostage.rig.loader import load_lab
from robostage.takes.take import Take
from robostage.twin.scene import true_link_from_camera
from robostage.twin.staging import moved


def test_the_arm_calibrates_its_cameras_and_the_next_graph_uses_that_and_notices_a_bump(capture, tmp_path):
    rig, path = sim_rig() | {"dome": None, "light": None}, tmp_path / "rig.yaml"
    rig["arm"]["max_tool_speed_m_s"], rig["arm"]["max_joint_speed_rad_s"] = 1.0, 3.0
    dslr = {"name": "dslr", "driver": "twin_dslr", "size_px": [320, 180], "position_m": [1.0, -0.2, 0.45]}
    rig["cameras"] = [rig["cameras"][0] | {"rate_hz": 10}, dslr | {"look_at_m": [0.3, 0, 0.25]}]
    path.write_text(yaml.safe_dump(rig))
    result = robostage("launch", "calibrate", f"rig:={path}", "board:=carried", "poses:=8", "out:=tour", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    found, cameras = read_calibration(tmp_path / "calibration.json"), load_lab(path).rig.cameras
    assert (found.source, found.anchored) == ("hand_eye", True)
    for camera in cameras:
        assert np.linalg.norm((found.cameras[camera.name].mount - true_link_from_camera(camera))[:3, 3]) < 0.005

    knocked = moved(cameras[0], poses.pose(rotation=poses.rotation_from_rpy(0, np.radians(0.5), 0)))
    rig["cameras"][0] = knocked.model_dump(mode="json")
    path.write_text(yaml.safe_dump(rig | {"calibration": "calibration.json"}))
    client = capture(path, teleop="none").client
    verdict = Status(client, topics.VERDICT)
    infos = listen(client, topics.CameraTopics("dslr").colour_info)
    listen(client, topics.CameraTopics("dslr").jpeg)
    take = Take(tmp_path / client.call("/take/start"))
    assert client.wait(lambda: len(infos) > 10, 10)
    client.call("/take/stop")
    assert infos[-1].k == pytest.approx(np.ravel(found.cameras["dslr"].live_view.K))
    assert infos[-1].d == pytest.approx(found.cameras["dslr"].distortion)
    frames = {
        t.child_frame_id: t.transform for _, m in read_bag(take.bag, "/tf_static")["/tf_static"] for t in m.transforms
    }
    assert frames["dslr_optical_frame"].translation.y == pytest.approx(found.cameras["dslr"].mount[1, 3])
    assert take.record().calibration["cameras"] == found.brief()["cameras"]
    assert client.wait(lambda: verdict["moved_cameras"] == "front", 120)
    assert "camera_bumped" in [finding["kind"] for finding in list_takes(take.path)[0]["findings"]]
