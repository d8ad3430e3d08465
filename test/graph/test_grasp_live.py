"""A ranked grasp, in its graph."""

import numpy as np
import pytest
import trimesh
from support import listen, write_rig

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.messages import markers, topics
from robostage.nodes import twin_link
from robostage.rig.solid import Ranking, Solid


def test_the_best_grasp_in_reach_is_shown_with_its_tilt_and_lifts_the_object(capture, tmp_path):
    box = trimesh.creation.box((0.1, 0.04, 0.05))
    solid = Solid(box.vertices, np.zeros(8, int), 0.2, 1000 * box.moment_inertia)
    tools = [np.eye(4), poses.pose((0, 0, -0.005), np.diag([1.0, -1, -1]))]  # the first is from under the table
    tilted = poses.pose(rotation=poses.rotation_from_rpy(0, 0, np.radians(7)))
    Ranking(solid, np.array(tools), np.eye(4)[[0, 0]], np.array([tilted] * 2), np.full((4, 4), np.nan)).save(
        tmp_path / "r.npz"
    )
    rig = write_rig(tmp_path, 0, 0, light="none")
    client = capture(
        rig, launch="grasp", ranked=tmp_path / "r.npz", at="0.4,0.1,30", teleop="none", console="false"
    ).client
    status, shown = client.status(topics.GRASP_STATUS), listen(client, topics.GRASP_MARKERS)
    states = listen(client, twin_link.STATE, topics.NEWEST)
    assert client.wait(lambda: shown and states and status["state"] == "ready", 60)
    assert status.health.message == "grasp 2 of 2: 100% to hold, tilts 7°"
    predicted = markers.marks_of(shown[-1])["object", 1][0].world_from_mark
    assert np.degrees(poses.rpy_of(predicted)[2]) == pytest.approx(37)
    client.call("/grasp/execute")
    assert client.wait(lambda: status["state"] == "lifted", 60), status.health.message
    assert states[-1].position[8:11] == pytest.approx((0.4, 0.1, 0.075), abs=0.006)
    with pytest.raises(RefusedError, match="may hold something"):
        client.call("/grasp/execute")
    client.call("/grasp/release")
    assert client.wait(lambda: status["state"] == "ready", 60), status.health.message
    assert states[-1].position[8:11] == pytest.approx((0.4, 0.1, 0.025), abs=0.006)
