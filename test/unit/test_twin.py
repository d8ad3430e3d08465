from fractions import Fraction

import av
import mujoco
import numpy as np
import pytest
from support import write_rig
from twin_support import rehearse

from robostage.rig.frames import world_from_link
from robostage.rig.loader import load_lab
from robostage.takes.recording import Recording
from robostage.takes.store import Store
from robostage.twin import dslr
from robostage.twin.history import History
from robostage.twin.renderer import Renderer
from robostage.twin.sensor import Sensor
from robostage.twin.tasks import pick_place
from robostage.twin.world import World


def is_red(rgb):
    rgb = rgb.astype(int)
    return (rgb[..., 0] > 3 * rgb[..., 1]) & (rgb[..., 0] > 3 * rgb[..., 2]) & (rgb[..., 0] > 50)


def demonstrate(lab, world):
    for _ in rehearse(lab, world):
        pass
    return world.succeeded


def test_the_scripted_hand_succeeds_on_19_of_20_seeds(lab):
    worlds = [World(lab, seed) for seed in range(100, 120)]
    assert not any(world.succeeded for world in worlds)
    assert sum(demonstrate(lab, world) for world in worlds) >= 19


def test_an_arm_with_seven_joints_does_it_too(seven_joint_lab):
    assert demonstrate(seven_joint_lab, World(seven_joint_lab))


def test_only_friction_holds_the_block(lab):
    world = World(lab)
    assert world.model.eq_type.tolist() == [int(mujoco.mjtEq.mjEQ_JOINT)]
    world.model.geom_friction[world.model.geom_priority > 0] = 1e-4
    assert not demonstrate(lab, world)


def test_the_torque_at_rest_carries_the_arms_weight(lab):
    world = World(lab)
    world.advance(0.5)
    home = dict(zip(lab.robot.joint_names, world.target, strict=True))

    def energy(positions):
        links = [link for link in lab.robot.links.values() if link.inertial]
        heights = [(world_from_link(lab.robot, k.name, positions) @ k.inertial.link_from_centre)[2, 3] for k in links]
        return 9.81 * np.dot(heights, [link.inertial.mass_kg for link in links])

    expected = [(energy(home | {name: home[name] + 1e-6}) - energy(home)) / 1e-6 for name in lab.robot.joint_names[:6]]
    assert np.allclose(world.arm_state().effort[:6], expected, atol=0.02)


@pytest.mark.parametrize("name", ["front", "side", "wrist"])
def test_depth_colour_lens_and_pose_agree(lab, name):
    camera = next(camera for camera in lab.rig.cameras if camera.name == name)
    world, renderer = World(lab, seed=1), Renderer(lab, [camera])
    world.data.joint("block").qpos[:2] = 0.36, 0.03
    world.advance(0.01)
    rgb, depth_m = renderer.colour(camera, world.state(), lit=False), renderer.last_depth(camera) / 1000
    rows, columns = np.indices(depth_m.shape)
    in_camera = np.stack([columns, rows, np.ones_like(rows)], -1) @ np.linalg.inv(camera.matrix).T * depth_m[..., None]
    home = dict(zip(lab.robot.joint_names, world.target, strict=True))
    world_from_camera = world_from_link(lab.robot, camera.link, home) @ camera.link_from_camera
    points = in_camera @ world_from_camera[:3, :3].T + world_from_camera[:3, 3]
    wood = (rgb[..., 0] > rgb[..., 2] + 25.0) & (rgb[..., 1] > rgb[..., 2] + 10.0)
    assert wood.mean() > 0.2
    assert abs(np.median(points[wood][:, 2])) < 0.0003
    assert np.percentile(np.abs(points[wood][:, 2]), 90) < 0.001
    block = world.truth.world_from("block")
    on_block = (points[is_red(rgb)] - block[:3, 3]) @ block[:3, :3]
    assert len(on_block) > 30
    assert np.allclose(np.abs(on_block).max(axis=1), pick_place.BLOCK_HALF_M, atol=0.001)


def test_a_rolling_shutter_shows_later_rows_later(lab):
    camera, world, history = lab.rig.cameras[2], World(lab), History()
    state = world.state()
    for time_s in np.arange(-0.02, 0.02, 0.001):
        history.add(time_s, state + np.eye(len(state))[0] * 8 * time_s)
    renderer = Renderer(lab, [camera])
    frame = Sensor(renderer, camera, readout_s=0.03).expose(history, 0.0).astype(int)
    for rows, time_s in [(slice(0, 30), -0.0132), (slice(120, 150), 0.0018)]:
        errors = {
            each_s: np.abs(renderer.colour(camera, history.state_at(each_s), False)[rows] - frame[rows]).mean()
            for each_s in (-0.0132, 0.0018, 0.0132)
        }
        assert min(errors, key=errors.get) == time_s


@pytest.fixture(scope="module")
def flash_take(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dslrs")
    lab, store = load_lab(write_rig(folder, dslrs=6)), Store(folder)
    recording, state = Recording(store, lab), World(lab).state()
    card = dslr.Card(recording.take, lab, start_s=50.0, origin_ns=0, state_size=len(state))
    card.add_light_edge(50.9, True)
    card.add_light_edge(51.4, False)
    for time_s in np.arange(50, 52, 0.008):
        card.add_state(time_s, state)
    card.close()
    recording.close()
    dslr.develop(recording.take)
    return recording.take, dslr.read_truth(dslr.cards_of(recording.take)[0])


def test_each_dslr_has_its_own_start_clock_and_mount(flash_take):
    take, truth = flash_take
    assert len({round(camera.first_frame_s, 3) for camera in truth.cameras.values()}) == 6
    assert len({round(camera.drift_ppm) for camera in truth.cameras.values()}) > 4
    for name, declared in take.record().calibration["cameras"].items():
        if name in truth.cameras:
            assert (
                0.001
                < np.abs(np.subtract(declared["world_from_camera"], truth.cameras[name].world_from_camera)).max()
                < 0.05
            )


def test_the_movies_show_the_light_at_the_rows_that_the_truth_file_gives(flash_take):
    take, truth = flash_take
    split_frames = 0
    for name, timing in truth.cameras.items():
        with av.open(str(take.movies(name)[0])) as movie:
            stream = movie.streams.video[0]
            assert (stream.cctx.name, stream.average_rate) == ("h264", Fraction(30000, 1001))
            grey = np.array([frame.to_ndarray(format="gray") for frame in movie.decode(stream)], float)
        assert 0.2 < np.std(grey[2] - grey[1]) < 4  # noise
        linear = (grey**2.2).mean(axis=2)
        frames, rows = np.indices(linear.shape)
        times_s = timing.first_frame_s + frames * timing.frame_period_s + (rows / rows.max() - 0.5) * timing.readout_s
        dark, bright = linear[0], linear[np.abs(times_s[:, 0] - 1.15).argmin()]
        lit = (linear - dark) / (bright - dark)
        expected = np.clip((np.minimum(times_s - 0.9, 1.4 - times_s)) / timing.exposure_s + 0.5, 0, 1)
        assert np.abs(lit - expected).max() < 0.15
        split_frames += (np.ptp(expected, axis=1) > 0.9).sum()
    assert split_frames >= 2
