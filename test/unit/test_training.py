"""From takes to an ONNX file, on drawn takes whose frames show their own time and whose fifth joint never moves."""

import dataclasses
import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import types

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from support import ROOT, robostage

from robostage.bench.mock_takes import joints_at, mock_take, read_marks
from robostage.dataset.processing import process
from robostage.errors import RefusedError
from robostage.experiments.choosing import success_rates
from robostage.learning import job
from robostage.learning.goals import goals_of
from robostage.learning.imitation import Imitation
from robostage.learning.kinematics import Chain
from robostage.learning.settings import Settings
from robostage.learning.syllabus import gather
from robostage.learning.trainer import has_bfloat16
from robostage.policy.optics import Optics
from robostage.policy.runtime import Policy
from robostage.policy.shrinking import shrink
from robostage.rig.frames import world_from_links
from robostage.takes import calibrations
from robostage.takes.catalogue import Selection
from robostage.takes.store import Store
from robostage.takes.take import Take
from robostage.twin import evaluation

TINY = Settings(encoder="fixed", preset="tiny", size=32, chunk=8)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my takes")
    for defect in "", "joint_gap", "":
        mock_take(folder, 2.0, live=2, movies=1, defect=defect)
    mock_take(folder, 1.0, live=2, movies=0, label="failure")
    return folder


def small_backbone(kind, folder):
    """Saved as a pretrained one is. Returns its weights."""
    import transformers

    sizes = {
        "resnet": {"embedding_size": 8, "hidden_sizes": [8, 16, 16], "depths": [1, 1, 1], "layer_type": "basic"},
        "dinov2": {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 56},
    }
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes[kind]))
    model.save_pretrained(folder)
    return model.state_dict()


def weights(out):
    return torch.load(out.with_suffix(".training") / "checkpoint.pt")["subject"]


@pytest.mark.parametrize(
    ("head", "encoder", "aux", "history", "more"),
    [
        ("bc", "fixed", "off", 1, {"backbone": "resnet", "tune_backbone": True}),
        ("bc", "arbitrary", "on", 2, {"size": 48, "augment": ("crop",)}),
        ("diffusion", "fixed", "on", 3, {}),
        ("diffusion", "arbitrary", "off", 2, {}),
        ("diffusion", "keypoints", "on", 2, {"actions": "tool"}),
        ("act", "rays", "on", 2, {"backbone": "dinov2"}),
    ],
)
def test_the_file_gives_torchs_actions_from_images_of_any_size(takes, tmp_path, head, encoder, aux, history, more):
    pretrained = small_backbone(more["backbone"], tmp_path / "backbone") if "backbone" in more else {}
    more = more | {"backbone": str(tmp_path / "backbone") if pretrained else None, "chunk": 1 if history == 1 else 10}
    settings = dataclasses.replace(TINY, head=head, encoder=encoder, aux=aux, history=history, **more)
    made = job.train(job.Job([takes], tmp_path / "p.onnx", settings, sampling_steps=3))
    assert (made["takes"], made["views"]) == (3, ["front", "side"])
    card = json.loads(
        onnxruntime.InferenceSession(tmp_path / "p.onnx").get_modelmeta().custom_metadata_map["robostage"]
    )
    assert (card["joint_names"][-1], card["rate_hz"], card["history"], card["format_version"]) == (
        "gripper",
        30,
        history,
        1,
    )
    assert len(card["trained_views"]) == (2 if encoder == "fixed" else 3)
    assert not any(str(path).encode() in (tmp_path / "p.onnx").read_bytes() for path in (tmp_path, ROOT))

    subject, policy = (
        Imitation(gather([takes], Selection(), settings.completed(), None)),
        Policy(tmp_path / "p.onnx"),
    )
    subject.load_state_dict(weights(tmp_path / "p.onnx"))
    random = np.random.default_rng(0)
    frames = [list(random.integers(256, size=(history, *size, 3), dtype=np.uint8)) for size in ((481, 641), (20, 30))]
    joints = joints_at(np.arange(history) / 30) + 0.3 * np.eye(7)[4]  # where the fifth has never been
    small = torch.tensor(np.array([[shrink(frame, settings.size) for frame in view] for view in frames]))
    optics = policy.optics([view.calibration for view in policy.card.views])
    noise, told = torch.tensor(policy.noise)[None], optics and Optics(*(torch.tensor(part[None]) for part in optics))
    with torch.no_grad():
        wanted = subject.network.eval()(small[None], torch.tensor(joints).float()[None], noise, 3, told)[0]
    assert policy.actions(frames, joints) == pytest.approx(wanted.numpy(), abs=1e-4)
    assert np.abs(wanted.numpy()).max() < 3
    if encoder != "fixed":
        assert policy.actions(frames[::-1], joints, optics and optics.of([1, 0])) == pytest.approx(
            wanted.numpy(), abs=1e-4
        )
    if optics:  # more views than it ever saw at once, and then a calibration that is not theirs
        assert policy.actions(frames * 3, joints, optics.of([0, 1] * 3)) == pytest.approx(wanted.numpy(), abs=0.02)
        assert policy.actions(frames, joints, optics.of([1, 0])) != pytest.approx(wanted.numpy(), abs=1e-5)
    averaged = Policy(tmp_path / "p.onnx", averaged=3).actions(frames, joints)
    assert 0 < np.abs(averaged - policy.actions(frames, joints)).max() < 0.1
    if pretrained:
        name, before = next(iter(pretrained.items()))
        (after,) = (value for key, value in weights(tmp_path / "p.onnx").items() if key.endswith(name))
        assert (0 < (after - before).abs().max() < 1e-3) if settings.tune_backbone else torch.equal(after, before)


def test_shrinking_keeps_a_smooth_picture_where_it_was():
    rows, columns = np.mgrid[:480, :640] + 0.5
    small = shrink(np.dstack([rows / 2, columns / 4, 0 * rows + 77]).round().astype(np.uint8), 32)
    rows, columns = np.mgrid[:32, :32] + 0.5
    assert small == pytest.approx(np.dstack([rows * 7.5, columns * 5, 0 * rows + 77]), abs=1)


@pytest.mark.parametrize("encoder", ["fixed", "arbitrary"])
def test_mixed_precision_gives_the_gradients_of_full_precision_at_the_cpu_presets_size(takes, encoder):
    if not has_bfloat16(torch.device("cpu")):
        pytest.skip("this processor has no bfloat16")
    settings, gradients = Settings(encoder=encoder, chunk=8).completed(), []
    syllabus = gather([takes], Selection(), settings, None)
    for is_mixed in False, True:
        torch.manual_seed(0)
        subject = Imitation(syllabus)
        sum(subject.losses(subject.batch(0, 0), 0, torch.autocast("cpu", enabled=is_mixed)).values()).backward()
        gradients.append(subject.network.encoder.spotter.far[0][0].weight.grad.flatten())
    assert torch.cosine_similarity(*gradients, dim=0) > 0.8


def test_a_sample_holds_the_frames_joints_and_commands_of_one_instant_and_no_flawed_row(takes):
    settings = dataclasses.replace(TINY, size=224, validation=0.3).completed()
    syllabus = gather([takes], Selection(), settings, None)
    numbers = [set(), set()]
    for own, samples in zip(numbers, (syllabus.training, syllabus.validation), strict=True):
        batch = samples.batch([1], 40)
        for frames, joints, actions in zip(batch.frames, batch.joints, batch.actions, strict=True):
            (before_s, number), (time_s, _) = map(read_marks, frames[1])
            own.add(number)
            assert time_s - before_s == pytest.approx(1 / 30, abs=0.003) or before_s == time_s
            assert joints[1] == pytest.approx(joints_at(np.array([time_s + 0.017]), number)[0], abs=0.015)
            assert actions[0] == pytest.approx(joints[1], abs=0.06)
            assert np.abs(np.diff(actions, axis=0)).max() < 0.03
    assert sorted(map(len, numbers)) == [1, 2]
    assert numbers[0] | numbers[1] == {1, 2, 3}


def test_the_cache_is_kept_until_its_take_changes(takes, tmp_path):
    folder = shutil.copytree(takes, tmp_path / "takes", ignore=shutil.ignore_patterns("frames-*", "000002*", "000004*"))
    settings = dataclasses.replace(TINY, encoder="arbitrary").completed()

    def look():
        digest = gather([folder], Selection(), settings, tmp_path / "cache").digest
        return digest, [path.stat().st_mtime_ns for path in sorted(tmp_path.glob("cache/*/*/front.rgb"))]

    first = look()
    assert look() == first
    shutil.rmtree(Store(folder).takes()[1].path / "video")
    digest, written_ns = look()
    assert (digest != first[0], written_ns[0] == first[1][0], written_ns[1] > first[1][1]) == (True, True, True)
    assert not list(folder.glob("*/derived/frames-*"))


def test_sigterm_saves_and_the_run_then_ends_bit_for_bit_as_if_it_had_never_stopped(takes, tmp_path):
    settings, out = dataclasses.replace(TINY, steps=60), tmp_path / "stopped.onnx"
    options = ["--preset", "tiny", "--size", "32", "--chunk", "8", "--steps", "60", "--encoder", "fixed"]
    command = [
        "taskset",
        "-c",
        str(min(os.sched_getaffinity(0))),
        sys.executable,
        "-m",
        "robostage",
        "train",
        takes,
        "--out",
        out,
        *options,
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        next(line for line in run.stderr if line.startswith("step 6/60"))
        run.send_signal(signal.SIGTERM)
        assert ("The same command carries on" in run.stderr.read(), run.wait(), out.exists()) == (True, 1, False)
    with pytest.raises(RefusedError, match="unfinished run with other learning_rate"):
        job.train(job.Job([takes], out, dataclasses.replace(settings, learning_rate=0.01)))
    for path in out, tmp_path / "whole.onnx":
        job.train(job.Job([takes], path, settings))
    resumed, whole = weights(out), weights(tmp_path / "whole.onnx")
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)
    losses = [
        row.split(",")
        for row in (tmp_path / "stopped.training/losses.csv").read_text().splitlines()
        if ",action," in row
    ]
    assert (len(losses), float(losses[-1][3]) < 0.8 * float(losses[0][3])) == (20, True)
    assert (tmp_path / "stopped.training/losses.png").stat().st_size > 10_000


def test_two_processes_under_torchrun_make_one_policy(takes, tmp_path):
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        "29731",
    ]
    command += [
        "-m",
        "robostage",
        "train",
        takes,
        "--out",
        tmp_path / "p.onnx",
        "--preset",
        "tiny",
        "--size",
        "32",
        "--json",
    ]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert result.returncode == 0, result.stderr
    assert (json.loads(result.stdout)["steps"], "2 x cpu" in result.stderr) == (8, True)
    first, second = torch.load(tmp_path / "p.training/checkpoint.pt")["own"]
    assert not torch.equal(first[1], second[1])  # each saw samples of its own


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--views", "front", "top"], 1, "lacks 1 of the 2 views"),
        (["--size", "100"], 2, "multiple of 16"),
        (["--task", "juggle"], 1, "no take"),
        (
            ["--encoder", "arbitrary", "--views", "front", "side", "sidd", "--view-count", "2"],
            1,
            "no take has a camera sidd",
        ),
        (["--rate-hz", "60"], 1, "front runs at only 30 Hz"),
    ],
)
def test_what_cannot_be_trained_is_refused(takes, tmp_path, options, status, cause):
    result = robostage("train", takes, "--out", tmp_path / "p.onnx", "--preset", "tiny", "--size", "32", *options)
    assert (result.returncode, cause in result.stderr) == (status, True), result.stderr


def test_the_networks_tool_pose_is_the_robots(any_lab):
    names = any_lab.robot.joint_names
    positions = np.random.default_rng(0).uniform(-2, 2, (20, len(names)))
    made = Chain(any_lab.robot, names[::-1])(torch.tensor(positions[:, ::-1].copy()).float())
    assert made.numpy() == pytest.approx(
        world_from_links(any_lab.robot, positions)["link_tcp"][:, :3, [3, 0, 2]].swapaxes(1, 2), abs=1e-5
    )


def test_the_auxiliary_points_are_where_each_grip_begins_and_ends():
    opening_m = np.interp(
        np.arange(100), [10, 15, 30, 35, 60, 65, 80, 85], [0.08, 0.02, 0.02, 0.08, 0.08, 0.03, 0.03, 0.08]
    )
    opening_m += np.random.default_rng(0).uniform(0, 0.001, 100)
    rows, yaws_rad = np.arange(100.0), np.arange(100) / 50
    tool = np.column_stack([rows, rows, rows, 0 * rows, 0 * rows, np.sin(yaws_rad / 2), np.cos(yaws_rad / 2)])
    goals, is_doubted, near = goals_of(tool, opening_m), (rows < 20).tolist(), tool / [*[1000] * 3, *[1] * 4]
    assert np.array_equal(goals_of(tool, opening_m, is_doubted), goals)
    assert np.isnan((missed := goals_of(near, opening_m, is_doubted))[:31, :2]).all()
    assert np.array_equal(missed[31:], goals_of(near, opening_m)[31:])
    points = goals[:, :, 0, 0]
    assert goals[40, 0, 1:] == pytest.approx(np.array([[np.cos(1.2), np.sin(1.2), 0], [0, 0, 1]]))
    assert points[[0, 20, 40, 70, 99]].tolist() == [[10, 30, 0], [20, 30, 20], [60, 80, 40], [70, 80, 70], [80, 80, 99]]


def test_the_checkpoint_with_the_most_successes_is_written_and_an_earlier_file_is_kept(takes, tmp_path, monkeypatch):
    def trials_of(wanted):
        successes = {8: 1, 7: 0, 6: 2, 5: 2}[Policy(wanted[0].policy).card.steps]
        assert min(trial.seed for trial in wanted) > 2**30 + 100_000  # which evaluate can't reach
        return [types.SimpleNamespace(stage="place" if n < successes else "miss") for n in range(len(wanted))]

    monkeypatch.setattr(evaluation, "run_all", trials_of)
    monkeypatch.setattr(evaluation, "rig_for", lambda *_: "sim")
    (out := tmp_path / "p.onnx").write_text("earlier")
    made = job.train(
        job.Job([takes], out, dataclasses.replace(TINY, head="bc"), scores=functools.partial(success_rates, 3, None))
    )
    assert ([3 * each["success_rate"] for each in made["rollouts"]], Policy(out).card.steps) == ([1, 0, 2, 2], 6)
    bias = {each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(out).graph.initializer}[
        "network.head.trunk.last.bias"
    ]
    assert (bias == torch.load(tmp_path / "p.training/step-6.pt")["head.trunk.last.bias"].numpy()).all()
    assert (bias != weights(out)["network.head.trunk.last.bias"].numpy()).any()
    assert (tmp_path / "p.training/previous.onnx").read_text() == "earlier"


def test_a_pose_that_is_not_in_the_arms_frame_marks_nothing_and_triangulates_nothing(takes, tmp_path):
    take = Take(shutil.copytree(Store(takes).takes()[0].path, tmp_path / "000001-a"))
    assert np.isfinite(gather([tmp_path], Selection(), TINY.completed(), None).training.batch([0], 8).marks).any()

    def chosen(**changes):
        settings = dataclasses.replace(TINY, encoder="auto", **changes).completed()
        syllabus = gather([tmp_path], Selection(), settings, None)
        return syllabus.settings.encoder, [view.name for view in syllabus.trained_views]

    assert chosen() == ("keypoints", ["front", "side"])
    assert chosen(views=("side",))[0] == chosen(aux="off")[0] == "fixed"
    calibrations.add(take.path, take.calibration())
    process(take)
    knocked = calibrations.CameraDrift(state="bumped", midway=True)
    drift = calibrations.Drift(calibration=calibrations.newest_file(take.path).name, cameras={"side": knocked})
    calibrations.drift_path(take.path).write_text(drift.model_dump_json())
    assert chosen()[0] == "fixed"
    calibrations.add(take.path, take.calibration().model_copy(update={"anchored": False}))
    assert np.isnan(gather([tmp_path], Selection(), TINY.completed(), None).training.batch([0], 8).marks).all()
    with pytest.raises(RefusedError, match="only 0 of its cameras have a measured pose"):
        gather([tmp_path], Selection(), dataclasses.replace(TINY, encoder="keypoints").completed(), None)


def test_the_table_works_out_only_the_cells_that_it_lacks(tmp_path):
    budget = {
        "rig": "sim4",
        "takes": 2,
        "dslrs": 0,
        "preset": "tiny",
        "steps": None,
        "trials": 1,
        "as_published": False,
    }
    known = [(method, novel) for method in ("BC (F)", "DP (F)", "BC (A)", "DP (A)") for novel in range(4)][:-1]
    cells = {
        f"pick_place/{method}/{novel}": {
            "task": "pick_place",
            "success_rate": 1 / (1 + novel),
            "each": ["place", *["miss"] * novel],
        }
        for method, novel in known
    }
    (tmp_path / "cells.json").write_text(json.dumps({"budget": budget, "cells": cells}))
    options = ["--out", tmp_path, "--tasks", "pick_place", "--takes", 2, "--dslrs", 0, "--preset", "tiny"]
    result = robostage("table", *options, "--trials", 1, "--json", timeout=390)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)[-1]["stages"] == {"miss": 1, "grasp": 0, "place": 0}
    assert [path.name for path in tmp_path.glob("*/*.onnx")] == ["diffusion-arbitrary.onnx"]
    assert (tmp_path / "table.csv").read_text().splitlines()[-2:] == [
        "DP (A),2 novel,0.33,0.33,0.06,0.79",
        "DP (A),3 novel,0.00,0.00,0.00,0.79",
    ]
    assert "another budget" in robostage("table", *options).stderr
