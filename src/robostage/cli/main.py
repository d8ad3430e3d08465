"""Finds the subcommand's module, and turns refusals into messages."""

import importlib
import importlib.metadata
import os
import sys

from robostage.errors import RefusedError

COMMANDS = {
    "demo": "record demonstrations on the twin, and drive it from a browser",
    "launch": "start a graph: capture, deploy, hands, agent, grasp, stereo, wipe, calibrate, replay or monitor",
    "take": "start, stop, discard, restore or label a take",
    "takes": "list, filter, total or relabel the takes in a folder",
    "review": "scrub and label the takes in a folder, in a browser",
    "process": "recover, sync, check and judge the takes in a folder",
    "export": "write takes as a LeRobot dataset, for 3D reconstruction, or as a mosaic",
    "import": "make takes of other tools' bags and videos, or attach cameras' cards to takes",
    "simulate": "write scripted demonstrations of a task on the twin, faster than real time",
    "train": "train a policy on takes, and write it as an ONNX file",
    "evaluate": "run a policy's trials on the twin",
    "table": "compare four kinds of policy on the twin's five tasks, with novel views",
    "study": "compare ways to make a policy work from new viewpoints, on the twin",
    "trials": "compare policies on a running rig, in blinded trials that you score",
    "reconstruct": "fit Gaussian splats to each frame of a take, or to a COLMAP model",
    "splats": "write a reconstruction's frames as PLY, or cut an object out of it",
    "score": "score any method's novel views, and build tables of the scores",
    "hands": "turn recordings of a bare hand into takes, and train a voxel agent",
    "grasps": "simulate grasps of objects, learn what they do, and rank them",
    "stereo": "match pairs, add depth to takes, and train on generated scenes",
    "arm": "stop, resume, clear a fault, or move the arm",
    "doctor": "check a rig's devices, disk and calibration, or draft a rig file",
    "fetch": "get the movies that takes still lack, with no graph running",
    "verify": "recheck the checksums of a folder of takes",
    "sync": "align a take's cameras, or loose videos, by their flash",
    "calibrate": "measure the cameras' lenses and poses, from a take, videos or photos",
    "calibration": "print a board, check takes for moved cameras, or apply, export or import a calibration",
    "host": "serve this machine's Canons to the main PC",
    "fleet": "start emulated Canons behind real camera hosts",
    "bench": "measure speed and reliability",
}


def main() -> None:
    command, *arguments = sys.argv[1:] or [""]
    if command == "--version":
        print(importlib.metadata.version("robostage"))
        return
    if command not in COMMANDS:
        asked = command in ("-h", "--help")
        lines = ["usage: robostage COMMAND [--help]", "", *(f"  {name:11} {job}" for name, job in COMMANDS.items())]
        if command and not asked:
            lines.insert(0, f"robostage: there is no command {command!r}")
        print("\n".join(lines), file=sys.stdout if asked else sys.stderr)
        sys.exit(0 if asked else 2)
    if garbled := [word for word in arguments if word != word.encode(errors="replace").decode()]:
        print(f"robostage {command}: {garbled[0]!a} is not UTF-8 text", file=sys.stderr)
        sys.exit(2)
    try:
        importlib.import_module(f"robostage.cli.{command}").main(arguments)
    except BrokenPipeError:
        os._exit(1)  # the reader has left, so there is nobody to tell
    except (RefusedError, OSError) as error:
        sys.exit(f"robostage {command}: {error}")
    except KeyboardInterrupt:
        sys.exit(f"robostage {command}: interrupted")
