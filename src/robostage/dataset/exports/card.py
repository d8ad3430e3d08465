"""The dataset card of a LeRobot export."""

import re
from typing import Any

from robostage.dataset.arm_rows import ACTIONS
from robostage.dataset.exports.options import Options
from robostage.dataset.exports.statistics import LEAST_SPREAD

_MOST_TASKS = 50
_CARD = """---
task_categories:
- robotics
tags:
- LeRobot
- RoboStage
configs:
- config_name: default
  data_files: data/*/*.parquet
---

# Robot demonstrations

{total_episodes} episodes and {total_frames} rows at {fps} a second, from {cameras} camera(s), as a LeRobotDataset v3.0.
It was exported by RoboStage. Add a `license` to this file's header before you publish it.

## Tasks

{fence}text
{tasks}
{fence}

## Actions

`action` is {action}. The joints are, in order:

{fence}text
{joints}
{fence}

Angles are in radians. A joint named `gripper` is the opening in metres, unless the takes were imported.

## Rows

Each row holds the newest joint state and frames that were measured by its time, and nothing later.

| Column | Meaning |
|---|---|
| `observation.state`, `.velocity`, `.acceleration`, `.effort` | measured, for each joint, where the takes have them |
| `observation.tool_pose`, `camera_pose.NAME` | in the arm's base frame: metres, and a quaternion as x, y, z, w |
| `offset_s.NAME` | from the row's time to the middle of that frame's exposure |
| `idle` | the arm and its commands stand still |
| `flawed` | a defect touches this row. `meta/takes.jsonl` says which |

`meta/takes.jsonl` has each episode's labels and calibration. Its lenses are those of these videos, with OpenCV's axes
and pixel centres. A camera with `measured: false` is only as its rig file declared it.

In `meta/stats.json`, a value that hardly moves has a spread of at least {spread}, so that normalising stays finite.
{sound}"""
_SOUND = "\n`audio/NAME/` has each episode's sound, from its first row to its last.\n"


def card_of(info: dict[str, Any], tasks: list[str], options: Options) -> str:
    listed = "\n".join([*tasks[:_MOST_TASKS], *[f"and {len(tasks) - _MOST_TASKS} more"] * (len(tasks) > _MOST_TASKS)])
    joints = ", ".join(info["features"]["action"]["names"])
    # Longer than any run of backticks in the text, which so stays text.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", listed + joints))])
    cameras = sum(feature["dtype"] == "video" for feature in info["features"].values())
    words = {"tasks": listed, "joints": joints, "action": ACTIONS[options.action], "sound": _SOUND * options.audio}
    return _CARD.format(**info, **words, fence=fence, cameras=cameras, spread=LEAST_SPREAD)
