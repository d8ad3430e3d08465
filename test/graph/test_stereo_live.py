"""The stereo node on the twin's cameras, and the chore in its graph."""

import json

import numpy as np
import yaml
from support import listen, pause, robostage, share_dir

from robostage.cli.arm import run_move
from robostage.dataset.episode import Episode
from robostage.messages import clouds, images, markers, topics
from robostage.nodes import twin_link
from robostage.twin.tasks.wipe import AREA_M, SPONGE_AT_M


def rig_with(folder, count, **changes):
    rig = yaml.safe_load((share_dir() / "params/rigs/sim_stereo.yaml").read_text())
    rig["cameras"] = [each | {"rate_hz": 3} | changes for each in rig["cameras"][:count]]
    (folder / "rig.yaml").write_text(yaml.safe_dump(rig))
    return folder / "rig.yaml"


def test_an_infrared_pair_gives_the_same_depth_live_and_from_its_take(capture, tmp_path):
    rig = rig_with(tmp_path, 1, infrared=True)
    client = capture(rig, launch="stereo", teleop="none", console="false", stereo_hz=1).client
    heard = [
        listen(client, each)
        for each in (topics.STEREO_POINTS, topics.STEREO_SURFACE, topics.CameraTopics("stereo").depth)
    ]
    assert client.wait(lambda: all(heard), 60), client.status(topics.STEREO_STATUS).health.message
    cloud, surface, depth = (each[-1] for each in heard)
    points_m, kinds = clouds.points_of(cloud)
    assert (cloud.header.frame_id, depth.header.frame_id) == ("link_base", "stereo_optical_frame")
    assert np.median(abs(points_m[kinds == 1, 2])) < 0.006
    assert np.mean(surface.data == 255) > 0.5
    take = tmp_path / "takes" / client.call("/take/start")
    pause(client, 1.5)
    client.call("/take/stop")
    own_mm = Episode(take).depth("left", -1).pixels.astype(float)
    result = robostage("stereo", "depth", take, "--camera", "left", "--right", "infrared", "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)[0]["empty"] == 0
    added_mm = Episode(take).depth("left", -1).pixels
    assert 0 < np.median(abs(added_mm - own_mm)[added_mm > 0]) < 10
    assert abs(np.median(added_mm[100:140, 100:220]) - np.median(images.depth_of(depth)[100:140, 100:220])) < 8


def test_the_chore_waits_to_be_asked_ends_at_a_stop_and_clears_the_area(capture, tmp_path):
    client = capture(rig_with(tmp_path, 2), launch="wipe", teleop="none", console="false", stereo_hz=1).client
    status, safety = client.status(topics.WIPE_STATUS), client.status(topics.SAFETY_STATUS)
    boxes, states = listen(client, topics.STEREO_BOXES), listen(client, twin_link.STATE, topics.NEWEST)
    assert client.wait(lambda: boxes and states and status["state"] == "ready", 60)
    places_m = np.array([mark.world_from_mark[:2, 3] for mark, _ in markers.marks_of(boxes[-1]).values()])
    assert np.linalg.norm(places_m - SPONGE_AT_M, axis=1).min() < 0.025
    assert not safety["source"]
    client.call("/wipe/start")
    assert client.wait(lambda: safety["source"] == "program", 20), status.health.message
    client.call("/safety/stop")
    assert client.wait(lambda: status["state"] == "stopped", 5)
    client.call("/safety/resume")
    assert not client.wait(lambda: safety["source"], 1.5)
    run_move(client, "/planner/home")
    client.call("/wipe/start")
    assert client.wait(lambda: status["state"] == "moving", 5)
    assert client.wait(lambda: status["state"] != "moving", 200)
    assert status.health.message == "the area is wiped"
    things_m = states[-1].position[8:].reshape(-1, 7)[:, :3]
    assert not ((AREA_M[0] < things_m[:, :2]) & (things_m[:, :2] < AREA_M[1])).all(axis=1).any()
    assert abs(things_m[:, 2]).max() < 0.06
