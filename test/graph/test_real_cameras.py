"""Every real camera driver at once, in the capture graph: a RealSense recording, a video file and the fleet."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import psutil
import pytest
import yaml
from fleet_support import free_port
from support import SerialRelay, list_takes, listen, read_bag, robostage, survivors, write_rig

from robostage.bench.operator import node_process
from robostage.devices.live_camera import Frame
from robostage.media.video import write_h264
from robostage.messages import topics
from robostage.nodes import isolation
from robostage.nodes.peers import Status
from robostage.nodes.twin_session import Graph, wait_for_movies
from robostage.rig.cameras import Camera
from robostage.twin.realsense_recording import write_recording


def start_fleet(stack, folder, domain):
    port, held = free_port()
    stack.enter_context(held)
    command = [sys.executable, "-m", "robostage", "fleet", "--rig", write_rig(folder, live=0), "--port", str(port)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    fleet = stack.enter_context(
        subprocess.Popen(command, cwd=folder, env=os.environ | {"ROS_DOMAIN_ID": str(domain)}, **pipes)
    )
    stack.callback(fleet.send_signal, signal.SIGINT)
    assert fleet.stdout.readline().startswith("Ready")
    return fleet


def test_a_lab_of_real_drivers(tmp_path):

    grey, size = np.full((120, 160), 90, np.uint8), {"size_px": [160, 120]}
    frames = (
        Frame(n / 30, n / 30, n, np.dstack([grey] * 3), grey.astype(np.uint16) * 10, (grey, grey)) for n in range(30)
    )
    write_recording(tmp_path / "rgbd.db3", Camera(name="a", driver="realsense", infrared=True, **size), frames)
    write_h264(tmp_path / "web.mp4", [np.dstack([grey] * 3)] * 30, (160, 120), Fraction(30))
    with contextlib.ExitStack() as stack:
        domain, held = isolation.private_domain()
        stack.enter_context(held)
        fleet, relay = start_fleet(stack, tmp_path, domain), stack.enter_context(contextlib.closing(SerialRelay()))
        rig = yaml.safe_load((tmp_path / "fleet.yaml").read_text())
        rig["cameras"] += [
            {"name": "rgbd", "driver": "realsense", "file": "rgbd.db3", "infrared": True, **size},
            {"name": "web", "driver": "webcam", "file": "web.mp4", **size},
            {"name": "gone", "driver": "webcam", "usb_port": "99-9"},
        ]
        rig |= {
            "light": {"driver": "serial", "port": relay.port, "pulse_s": 0.4},
            "recording": {"max_missing_cameras": 1},
        }
        (tmp_path / "lab.yaml").write_text(yaml.safe_dump(rig))
        arguments = {"rig": tmp_path / "lab.yaml", "out": tmp_path / "takes", "teleop": "none", "console": "false"}
        graph = stack.enter_context(contextlib.closing(Graph("capture", arguments, domain)))
        stack.callback(lambda: print(graph.log))
        client, dslrs = graph.client, Status(graph.client, topics.DSLR_STATUS)
        views = listen(client, topics.CameraTopics("dslr01").jpeg)
        graph.wait_until_ready()
        stills = listen(client, topics.DSLR_STILLS.jpeg)
        assert client.wait(lambda: len({each.header.frame_id for each in stills}) == 2, 10)
        take = Path(client.call("/take/start"))
        node_process(graph, "dslr_array").kill()
        assert client.wait(lambda: dslrs.age_s > 0.5, 5)
        assert client.wait(lambda: dslrs.age_s < 0.3 and dslrs["rolling"], 20)
        node_process(graph, "recorder").suspend()
        assert not client.wait(lambda: not dslrs["rolling"], 3.4)
        node_process(graph, "recorder").resume()
        assert client.wait(lambda: client.take["state"] == "recording", 5)
        client.call("/take/stop")
        wait_for_movies(client, dslrs, take.name)
        assert len(views) > 3

        print("unplug dslr00", file=fleet.stdin, flush=True)
        assert client.wait(lambda: client.take["ready"] == "false" and dslrs["missing"], 10)
        refusal = client.take["not_ready"]
        assert refusal.startswith("2 missing camera(s), and the rig's max_missing_cameras is 1")
        assert "gone is not plugged in" in refusal
        assert "dslr00: it doesn't answer" in refusal
        processes = psutil.Process(fleet.pid).children(recursive=True)
    assert not survivors(processes)

    (summary,) = list_takes(tmp_path / "takes")
    assert (summary["live_cameras"], summary["movies"], summary["missing_cameras"]) == (2, 2, ["gone"])
    assert json.loads((take / "take.json").read_text())["missing_cameras"] == ["gone"]
    assert [on for _, on in relay.edges][:3] == [False, True, False]
    for name in "dslr00", "dslr01":
        with av.open(str(take / "video" / name / "000.mp4")) as movie:
            levels = np.array([frame.to_ndarray(format="gray").mean() for frame in movie.decode(video=0)])
        assert np.sum(levels > levels[0] + 15) == pytest.approx(0.4 * 30, abs=2)  # the twin, lit by the relay

    bag = read_bag(take / "bag")
    assert not any(topic.startswith("/cameras/web/depth") for topic in bag)
    assert len(bag["/cameras/web/color/image_raw/compressed"]) > 30
    assert np.median(bag["/cameras/rgbd/depth/image_raw"][0][1].data.view("<u2")) == 900
    right = bag["/cameras/rgbd/infra2/camera_info"][0][1]
    assert right.p[3] / right.p[0] == pytest.approx(-0.05)
    frames = {t.child_frame_id for _, message in bag["/tf_static"] for t in message.transforms}
    assert bag["/cameras/rgbd/infra2/image_raw"][0][1].header.frame_id in frames

    assert robostage("verify", take).returncode == 0
    with (take / "bag/bag_0.mcap").open("r+b") as file:
        file.seek(20_000)
        file.write(b"rot")
    assert "damaged after byte" in robostage("verify", take).stdout
