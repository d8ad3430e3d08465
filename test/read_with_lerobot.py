"""Run by another Python, which has LeRobot: saves the first and last row of each episode as LeRobot returns them."""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

dataset = LeRobotDataset("local/export", root=sys.argv[1])
ends = [[dataset[own["dataset_from_index"]], dataset[own["dataset_to_index"] - 1]] for own in dataset.meta.episodes]
read = {
    "task": [[row["task"] for row in pair] for pair in ends],
    "action": [[row["action"].numpy() for row in pair] for pair in ends],
}
for key in dataset.meta.video_keys:
    frames = [[row[key].permute(1, 2, 0).numpy() for row in pair] for pair in ends]
    read[key.rpartition(".")[2]] = np.rint(255 * np.array(frames)).astype(np.uint8)
np.savez(sys.argv[2], **read)
