"""A policy in a process of its own, for the benchmark to kill: twice a second it sends the next two seconds."""

import sys
import time

import numpy as np

from robostage.messages import motion, topics
from robostage.messages import types as msg
from robostage.nodes.client import Client


def main(domain: int, joint1_change_rad: float) -> None:
    with Client(domain) as client:
        outlet = client.publisher(topics.WISHES["policy"])
        commands: list[msg.JointTrajectory] = []
        client.subscribe(topics.ARM_COMMAND, commands.append, topics.NEWEST)
        client.wait(lambda: commands and outlet.listeners, 30)
        while True:
            client.wait(lambda: False, 0.5)
            here = commands[-1].points[0].positions
            chunk = motion.joint_point(time.time_ns(), commands[-1].joint_names, here)
            there = here + np.eye(len(here))[0] * joint1_change_rad
            chunk.points.append(
                msg.JointTrajectoryPoint(there, motion.NONE, motion.NONE, motion.NONE, msg.Duration(2, 0))
            )
            outlet.send(chunk)


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
