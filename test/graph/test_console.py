"""One graph of four cameras, worked from the console in Chromium, and looked at as rviz2 would."""

import contextlib
import functools
import http.server
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import yaml
from playwright.sync_api import expect
from support import list_takes, listen, pause, share_dir, write_rig

from robostage.bench.browser import chromium, open_page
from robostage.console.stage import FIRST_VIEW_M, FOV_RAD
from robostage.geometry import poses
from robostage.messages import topics
from robostage.messages.topics import Delivery, Topic
from robostage.messages.types import typestore
from robostage.nodes.peers import Status
from robostage.nodes.twin_session import private_graph

KEEP_OUT = {"name": "screen", "min": [0.2, 0.2, 0.0], "max": [0.7, 0.3, 0.8]}  # which the arm can't slide around


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    rig = write_rig(folder, live=3, dslrs=1, rate_hz=15, keep_out=[KEEP_OUT])
    with private_graph("capture", {"rig": rig, "out": folder / "takes", "repeat": "false", "console_port": 0}) as graph:
        graph.wait_until_ready()
        graph.rig, graph.out, graph.safety = rig, folder / "takes", Status(graph.client, topics.SAFETY_STATUS)
        graph.tools = listen(graph.client, topics.TOOL_POSE, topics.NEWEST._replace(depth=1))
        yield graph
        print(graph.log)


@pytest.fixture(scope="module")
def page(graph):
    expect.set_options(timeout=60_000)
    with chromium() as browser:
        page = open_page(browser, graph.console_link())
        page.set_default_timeout(120_000)
        page.wait_for_function("() => window.shown?.in_3d")
        yield page


def tool_m(graph):
    pause(graph.client, 0.05)
    position = graph.tools[-1].pose.position
    return np.array([position.x, position.y, position.z])


def comes_to(graph, condition):
    return graph.client.wait(condition, 60)


def rests(graph):
    assert graph.client.wait(lambda: graph.safety["state"] != "following", 1.5)
    pause(graph.client, 0.3)
    before_m = tool_m(graph)
    pause(graph.client, 0.3)
    return np.abs(tool_m(graph) - before_m).max() < 0.001


def moves(graph, page, key, axis, by_m):
    """Leaves the key held."""
    before_m = tool_m(graph)
    page.keyboard.down(key)
    return comes_to(graph, lambda: (tool_m(graph) - before_m)[axis] / by_m > 1)


def test_the_page_shows_each_camera_and_the_graphs_health(page):
    expect(page.locator(".tile .name")).to_have_text(["front", "side", "wrist", "dslr00"])
    page.wait_for_function("() => [...document.querySelectorAll('.tile canvas')].every(each => each.width === 160)")
    expect(page.locator("#gauges")).to_contain_text("none pending")
    expect(page.locator("#nodes")).to_contain_text("camera_wrist")
    expect(page.locator("#halt")).to_be_in_viewport()


def pixel_of(page, world_m):
    box, (x, y, z) = (
        page.locator("iframe").bounding_box(),
        poses.apply(poses.inverse(poses.look_at(*FIRST_VIEW_M, (0, 0, 1))), world_m),
    )
    focal_px = box["height"] / 2 / np.tan(FOV_RAD / 2)
    return box["x"] + box["width"] / 2 + focal_px * x / z, box["y"] + box["height"] / 2 + focal_px * y / z


def test_dragging_the_handle_takes_over_from_the_scripted_hand(graph, page):
    start_m = tool_m(graph)
    pause(graph.client, 1.0)  # for the view to be drawn
    page.mouse.move(*pixel_of(page, start_m + np.array([0, 0, 0.17])))
    page.mouse.down()
    page.mouse.move(*pixel_of(page, start_m + np.array([0, 0, 0.23])), steps=4)
    assert comes_to(graph, lambda: np.abs(tool_m(graph) - start_m - (0, 0, 0.06)).max() < 0.006)
    page.mouse.up()
    assert rests(graph)


def test_a_drag_that_was_cut_short_is_not_taken_up_by_a_later_click(graph, page):
    page.mouse.move(*pixel_of(page, (start_m := tool_m(graph)) + np.array([0, 0, 0.17])))
    page.mouse.down()
    page.mouse.move(*pixel_of(page, start_m + np.array([0, 0, 0.19])), steps=2)
    assert comes_to(graph, lambda: tool_m(graph)[2] > start_m[2] + 0.01)
    for tab in "review", "live":
        page.keyboard.press("v")
        page.wait_for_function("tab => (shown.take === null) === (tab === 'live')", arg=tab)
        page.mouse.up()
    assert moves(graph, page, "q", 2, -0.02)
    page.keyboard.up("q")
    page.mouse.move(40, 100)
    page.mouse.down()
    assert rests(graph)
    assert graph.safety["state"] == "holding"
    page.mouse.up()


def test_a_take_is_driven_recorded_labelled_and_replayed_with_keys(graph, page):
    page.keyboard.press("t")
    page.keyboard.type("<b>sway</b>")  # whose letters would otherwise drive
    page.keyboard.press("Enter")
    assert comes_to(graph, lambda: graph.client.take["task"] == "<b>sway</b>")
    page.keyboard.press("Enter")
    expect(page.locator("#take-state")).to_contain_text("Recording 000001")
    markers = listen(graph.client, topics.SAFETY_MARKERS)
    assert moves(graph, page, "d", 1, 0.04)
    expect(page.locator("#arm-detail")).to_contain_text("keep-out screen")
    assert comes_to(graph, lambda: {"acting", "wish"} <= {each.ns for message in markers for each in message.markers})
    lit = next(each for message in markers for each in message.markers if each.ns == "acting")
    assert [lit.pose.position.x, lit.pose.position.y, lit.pose.position.z] == pytest.approx([0.45, 0.25, 0.4])
    page.keyboard.up("d")
    page.keyboard.press("Enter")
    assert comes_to(graph, lambda: graph.client.take["state"] != "recording")  # a busy page may skip "Saving"
    for key in "n", "y":  # while it is being saved, as is the next take's task below
        page.keyboard.press(key)
    graph.client.set_parameters("director", task="<B>SWAY</b>")
    expect(page.locator("#latest")).to_contain_text("success")
    expect(page.locator("#latest :is(.good, .flawed)").first).to_be_visible()
    expect(page.locator("#kept")).to_have_text("1 kept")
    expect(page.locator("#take-state")).to_contain_text("Ready")
    for key, kept in ("x", 0), ("z", 1):
        page.keyboard.press(key)
        expect(page.locator("#kept")).to_have_text(f"{kept} kept")
    assert [(take["status"], take["label"], take["task"]) for take in list_takes(graph.out)] == [
        ("complete", "success", "<b>sway</b>")
    ]

    page.keyboard.press("v")
    page.wait_for_function("() => shown.take && shown.tiles.length === 4")
    first = page.locator(".plot span").first.inner_text()
    page.keyboard.press("Space")
    page.wait_for_function("() => shown.row === Number(document.querySelector('#row').max)")
    assert float(page.locator(".plot span").first.inner_text().split()[1]) > float(first.split()[1]) + 0.08
    page.keyboard.press("v")


def test_escape_stops_the_arm_and_a_key_that_is_still_held_moves_nothing_after_a_resume(graph, page):
    assert moves(graph, page, "a", 1, -0.02)
    page.keyboard.press("Escape")
    expect(page.locator("#arm-state")).to_have_text("Arm stopped")
    page.keyboard.press("r")
    expect(page.locator("#arm-state")).to_have_text("Arm holding")
    page.keyboard.down("a")  # as the keyboard repeats it
    assert rests(graph)
    page.keyboard.up("a")


def test_another_site_in_the_browser_cannot_connect_or_frame_it(graph, page, tmp_path):
    address, _, secret = graph.console_link().partition("#")
    (tmp_path / "index.html").write_text(f"<iframe src='{address}#{secret}'></iframe>")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site, page.context.browser.new_page() as other:
        threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
        other.goto(f"http://127.0.0.1:{site.server_port}/")
        opens = (
            "url => new Promise(say => Object.assign(new WebSocket(url), "
            "{onopen: () => say(true), onerror: () => say(false)}))"
        )
        assert [each.evaluate(opens, f"{address.replace('http', 'ws')}socket") for each in (page, other)] == [
            True,
            False,
        ]
        assert not other.frames[1].query_selector("#halt")
        site.shutdown()


def test_a_frozen_page_and_a_closed_tab_hold_the_arm(graph, page):
    assert moves(graph, page, "a", 1, -0.02)
    page.evaluate("setTimeout(() => { for (const end = Date.now() + 2500; Date.now() < end; ); }, 50)")
    assert rests(graph)
    page.keyboard.up("a")
    assert moves(graph, page, "q", 2, -0.02)
    page.close()
    assert rests(graph)


def named_in(view):
    """Each topic that rviz2 would subscribe to, as its plugins do."""
    types = {
        "RobotModel": "std_msgs/msg/String",
        "MarkerArray": "visualization_msgs/msg/MarkerArray",
        "Image": "sensor_msgs/msg/Image",
        "PointCloud2": "sensor_msgs/msg/PointCloud2",
    }
    for display in view["Visualization Manager"]["Displays"]:
        if (kind := display["Class"].removeprefix("rviz_default_plugins/")) == "TF":
            yield "/tf", "tf2_msgs/msg/TFMessage", Delivery()
            yield "/tf_static", "tf2_msgs/msg/TFMessage", Delivery(latched=True)
        elif kind == "DepthCloud":
            depth, delivery = display["Depth Map Topic"], Delivery(display["Reliability Policy"] == "Reliable")
            yield from [(name, types["Image"], delivery) for name in (depth, display["Color Image Topic"])]
            yield f"{depth.rpartition('/')[0]}/camera_info", "sensor_msgs/msg/CameraInfo", Delivery(False)
        else:
            topic = display["Description Topic" if kind == "RobotModel" else "Topic"]
            yield (
                topic["Value"],
                types[kind],
                Delivery(topic["Reliability Policy"] == "Reliable", topic["Durability Policy"] == "Transient Local"),
            )


def test_each_topic_of_the_rviz_view_arrives_with_its_type_and_qos_in_a_frame_that_tf_reaches(graph):
    view = yaml.safe_load((share_dir() / "params/rviz/robostage.rviz").read_text())
    stereo = {(each.name, each.type_name, Delivery()) for each in (topics.STEREO_POINTS, topics.STEREO_BOXES)}
    assert stereo < set(named_in(view))  # which another graph publishes
    heard = {
        name: listen(graph.client, Topic(name, typestore().types[kind], delivery))
        for name, kind, delivery in set(named_in(view)) - stereo
    }
    assert len(heard) == 13
    assert comes_to(graph, lambda: all(heard.values())), [name for name in heard if not heard[name]]
    edges = [each for name in ("/tf", "/tf_static") for each in heard.pop(name)[0].transforms]
    parents = {each.child_frame_id: each.header.frame_id for each in edges}
    assert '<link name="link6"' in heard.pop("/robot_description")[0].data
    for message in [*heard.pop("/safety/markers")[0].markers, *(messages[0] for messages in heard.values())]:
        frame = message.header.frame_id
        while frame in parents:
            frame = parents[frame]
        assert frame == view["Visualization Manager"]["Global Options"]["Fixed Frame"]
        assert getattr(message, "encoding", "rgb8") in ("rgb8", "16UC1")


def test_the_monitor_starts_rviz_where_there_is_one_with_the_rigs_cameras(graph, tmp_path):
    (tmp_path / "rviz2").write_text(
        f'#!/bin/sh\ncp "$2" {tmp_path}/view\necho "$FASTRTPS_DEFAULT_PROFILES_FILE" > {tmp_path}/dds\n'
    )
    (tmp_path / "rviz2").chmod(0o755)
    rig = write_rig(tmp_path, cameras=[{"name": "desk", "driver": "webcam"}])
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "DISPLAY": ":99"}
    command = [sys.executable, "-m", "robostage", "launch", "monitor", f"rig:={rig}", "console_port:=0"]
    with subprocess.Popen(command, env=environment) as monitor, contextlib.ExitStack() as stack:
        stack.callback(monitor.terminate)
        assert comes_to(graph, lambda: (tmp_path / "dds").exists() and "loopback" in (tmp_path / "dds").read_text())
    named = {name for name, _, _ in named_in(yaml.safe_load((tmp_path / "view").read_text()))}
    assert {name for name in named if "cameras" in name} == {"/cameras/desk/color/image_raw"}
