"""The twin's tasks: their demonstrators, their success rules, and simulated takes."""

import itertools
import json
from typing import get_args

import numpy as np
import pytest
from support import list_takes, robostage, write_rig
from twin_support import rehearse

from robostage.dataset.episode import Episode
from robostage.geometry import poses
from robostage.rig.loader import load_lab
from robostage.rig.schema import TaskName
from robostage.twin.hand import ScriptedHand
from robostage.twin.renderer import Renderer
from robostage.twin.tasks.catalogue import Score
from robostage.twin.world import World


def world_of(task, seed=0):
    return World(load_lab("sim", task=task), seed)


@pytest.mark.parametrize("task", get_args(TaskName))
def test_the_demonstrator_succeeds_nine_times_in_ten_by_way_of_a_grasp(task):
    lab, stages = load_lab("sim", task=task), []
    for seed in range(500, 510):
        world = World(lab, seed)
        score, seen = Score(world.task), []
        for step, now_s in enumerate(rehearse(lab, world, seed)):
            if step % 8 == 0:
                score.update(now_s, world.truth)
                seen.append(score.stage)
        stages.append(list(dict.fromkeys(seen)))
    assert stages.count(["miss", "grasp", "place"]) >= 9


def test_the_hand_does_not_chase_what_has_fallen_off_the_table():
    hand = ScriptedHand(world_of("bottle").truth, 0)
    assert list(itertools.islice(hand.move(hand.pointing_down((0.4, 0, -900)), within_m=0.01), 5)) == []


def settled(world, duration_s=0.0):
    world.set_state(world.state())
    if duration_s:
        world.advance(duration_s)
    return world.succeeded


def test_a_slipper_must_be_within_five_centimetres_of_its_place():
    world = world_of("slippers")
    mat = world.truth.world_from("mat")
    world.truth.place("left_slipper", mat @ poses.pose((0, 0.055, 0.01)))
    for off_m, expected in (0.048, True), (0.052, False):
        world.truth.place("right_slipper", mat @ poses.pose((off_m, -0.055, 0.01)))
        assert settled(world) == expected


def test_a_rope_with_an_end_over_the_rim_is_not_in_the_basket():
    world = world_of("rope")
    turns = np.linspace(0, 5.5, 15)
    coil_m = np.column_stack([0.05 * np.cos(turns), 0.05 * np.sin(turns), np.full(15, 0.013)])
    for end_m, expected in (coil_m[-1], True), ((0.12, 0, 0.06), False), ((0.1, 0, 0.08), False):
        world.truth.place_vertices(poses.apply(world.truth.world_from("basket"), [*coil_m[:-1], end_m]))
        assert settled(world) == expected


def test_a_bottle_that_stands_only_for_a_moment_is_no_success():
    for spin_rad_s, expected in (0, "place"), (14, "miss"):
        world = world_of("bottle")
        world.truth.place("bottle", poses.pose((0.5, 0, 0.055)))
        world.data.joint("bottle").qvel = 0, -0.055 * spin_rad_s, 0, spin_rad_s, 0, 0
        score = Score(world.task)
        assert settled(world)
        for step in range(20):
            score.update(0.05 * step, world.truth)
            world.advance(0.05)
        assert (score.stage == "place") == (expected == "place")


def test_starts_differ_in_light_and_distractors_and_any_renderer_draws_them_from_the_state():
    lab = load_lab("sim", task="towel")
    front, states = lab.rig.cameras[0], [World(lab, seed).state() for seed in range(4)]
    renderers = [Renderer(lab, [front]) for _ in range(3)]
    del renderers[0]
    pictures = [renderers[0].colour(front, state, False) for state in states]
    assert np.ptp([picture[-40:, 140:180].mean() for picture in pictures]) > 15
    assert np.array_equal(renderers[1].colour(front, states[2], False), pictures[2])
    places = []
    for state in states:
        (other := World(lab)).set_state(state)
        places.append([other.truth.world_from(name)[:2, 3] for name in ("basket", "distractor0", "distractor2")])
    assert np.ptp(places, axis=0).max(axis=1).min() > 0.05


def test_simulated_takes_are_ordinary_and_never_repeat_a_start(tmp_path):
    rig, out = write_rig(tmp_path, live=1, dslrs=3), tmp_path / "my takes"
    for dslrs in 1, 0:
        result = robostage(
            "simulate", "pick_place", "--takes", 1, "--out", out, "--rig", rig, "--dslrs", dslrs, "--json"
        )
        assert result.returncode == 0, result.stderr
    takes = list_takes(out)
    assert [(each["verdict"], each["label"], each["movies"]) for each in takes] == [
        ("good", "success", 1),
        ("good", "success", 0),
    ]
    assert json.loads(result.stdout)[0]["id"] == takes[1]["id"]
    lowest_m = [(tool := Episode(each["path"]).tool_pose)[tool[:, 2].argmin(), :2] for each in takes]
    lab = load_lab(rig, task="pick_place")
    assert np.array(lowest_m) == pytest.approx(
        np.array([World(lab, seed).truth.world_from("block")[:2, 3] for seed in (0, 1)]), abs=0.005
    )
    refused = robostage("simulate", "rope", "--out", out, "--rig", rig, "--dslrs", 4)
    assert (refused.returncode, "from 0 to 3" in refused.stderr, len(list_takes(out))) == (1, True, 2)
