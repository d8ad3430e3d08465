import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
from support import list_takes, read_bag, robostage, write_rig

from robostage.errors import RefusedError
from robostage.messages import types as msg
from robostage.rig.loader import load_lab
from robostage.takes.recording import Recording
from robostage.takes.store import Store
from robostage.takes.streams import Watchdog

RECORD_FOR_EVER = """
import sys, time
from pathlib import Path
from robostage.messages import types as msg
from robostage.rig.loader import load_lab
from robostage.takes.recording import Recording
from robostage.takes.store import Store

store, lab = Store(Path(sys.argv[1])), load_lab("sim")
lock = store.claim()
print("ready", flush=True)
while True:
    recording = Recording(store, lab)
    recording.add_topic("/count", "std_msgs/msg/String", [])
    for number in range(int(sys.argv[2])):
        recording.write("/count", msg.serialise(msg.String(str(number))))
        time.sleep(0.002)
    recording.close()
    print(recording.take.path.name, flush=True)
"""


def record(folder, lab, **texts):
    recording = Recording(Store(folder), lab, **texts)
    recording.add_topic("/count", "std_msgs/msg/String", [])
    recording.write("/count", msg.serialise(msg.String("0")))
    recording.close()
    return recording.take


def test_ids_are_never_reused(tmp_path, lab):
    first, second = record(tmp_path, lab), record(tmp_path, lab)
    shutil.rmtree(second.path)
    third = record(tmp_path, lab)
    assert [take.path.name[:6] for take in (first, second, third)] == ["000001", "000002", "000003"]


def test_discard_is_reversible_and_rewrites_no_recording(tmp_path, lab):
    take = record(tmp_path, lab, label="failure")
    recorded = {path: path.read_bytes() for path in [take.record_path, *take.bag.iterdir()]}
    for verb, status, label in [
        (["discard"], "discarded", "failure"),
        (["label", "success"], "discarded", "success"),
        (["restore"], "complete", "success"),
    ]:
        assert robostage("take", *verb, take.path).returncode == 0
        assert [(row["status"], row["label"]) for row in list_takes(tmp_path)] == [(status, label)]
    assert recorded == {path: path.read_bytes() for path in recorded}


def test_a_users_text_stays_text(tmp_path, lab):
    task = '[bold]=1+1[/bold] "é" \x1b[2J $(x)'
    record(tmp_path, lab, task=task)
    assert list_takes(tmp_path)[0]["task"] == task
    table = robostage("takes", tmp_path).stdout
    assert "[bold]=1+1[/bold]" in table
    assert "\x1b" not in table


def test_an_open_take_is_left_to_its_recorder(tmp_path, lab):
    recording = Recording(Store(tmp_path), lab)
    assert list_takes(tmp_path)[0]["status"] == "recording"
    recording.close()
    assert list_takes(tmp_path)[0]["status"] == "complete"


def test_a_kill_at_any_instant_loses_no_saved_take(tmp_path):
    saved, chance = [], random.Random(0)
    for _ in range(12):
        with subprocess.Popen([sys.executable, "-c", RECORD_FOR_EVER, tmp_path, "5"], stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            time.sleep(chance.uniform(0.05, 0.3))
            os.kill(child.pid, signal.SIGKILL)
            saved += child.stdout.read().decode().split()
    takes = {take["id"]: take for take in list_takes(tmp_path)}
    assert len(saved) > 3
    assert all(takes[name]["status"] == "complete" for name in saved)
    for take in takes.values():
        counts = [int(message.data) for _, message in read_bag(take["path"] + "/bag").get("/count", [])]
        assert counts == list(range(5 if take["status"] == "complete" else len(counts)))
        assert take["status"] in ("complete", "recovered")


def test_one_bad_take_is_named_and_the_rest_are_listed(tmp_path, lab):
    damaged, newer, good = (record(tmp_path, lab) for _ in range(3))
    damaged.record_path.write_text("{")
    newer.record_path.write_text('{"format_version": 99}')
    result = robostage("takes", tmp_path, "--json")
    assert result.returncode == 1
    assert [take["id"] for take in json.loads(result.stdout)] == [good.path.name]
    assert f"{damaged.record_path} is damaged" in result.stderr
    assert "needs a newer RoboStage" in result.stderr


def test_recovery_keeps_what_lies_beyond_damage(tmp_path, lab):
    recording = Recording(Store(tmp_path), lab)
    recording.add_topic("/count", "std_msgs/msg/String", [])
    for _ in range(5):
        recording.write("/count", msg.serialise(msg.String(os.urandom(30_000).hex())))
        time.sleep(0.15)
    recording.close()
    take, mcap = recording.take, recording.take.bag / "bag_0.mcap"
    take.save(take.record().model_copy(update={"status": "recording"}))
    (take.bag / "metadata.yaml").unlink()
    damaged = bytearray(mcap.read_bytes())
    damaged[45_000:46_000] = bytes(1000)
    mcap.write_bytes(damaged)
    (row,) = list_takes(tmp_path)
    unread = (take.bag / "unread.bin").read_bytes()
    assert (row["status"], "unread.bin" in row["findings"][0]["message"]) == ("recovered", True)
    assert mcap.read_bytes()[: len(damaged) - len(unread)] + unread == damaged


def test_a_damaged_counter_costs_no_take(tmp_path, lab):
    record(tmp_path, lab)
    (tmp_path / ".last_take_number").write_text("")
    assert record(tmp_path, lab).path.name.startswith("000002")


def test_too_little_disk_refuses_a_take_and_leaves_nothing(tmp_path):
    lab = load_lab(write_rig(tmp_path, recording={"reserve_gb": 1e6}))
    with pytest.raises(RefusedError, match="too little disk"):
        Recording(Store(tmp_path), lab)
    assert Store(tmp_path).takes() == []


def test_the_watchdog_names_a_silent_stream_once_and_excuses_its_own_stall():
    watchdog, reports = Watchdog([("/a", 0.5), ("/b", 0.5)]), []
    for tick in range(30):
        watchdog.heard("/a", tick / 10)
        if tick <= 10:
            watchdog.heard("/b", tick / 10)
        reports += [(topic, tick) for topic in watchdog.check(tick / 10)]
    assert reports == [("/b", 16)]
    assert watchdog.check(9.0) == []
    assert watchdog.check(9.1) == ["/a"]
