"""robostage launch"""

import os
from pathlib import Path

from robostage import extras
from robostage.cli import terminal
from robostage.cli.launcher import runner
from robostage.cli.launcher.description import ArgumentError, describe
from robostage.console import access
from robostage.files import share_dir
from robostage.nodes import isolation
from robostage.rig.loader import load_lab


def launch(graph: str, arguments: tuple[str, ...] = (), /) -> None:
    """Start a graph on the ROS domain in ROS_DOMAIN_ID, until Ctrl-C.

    Args:
        graph: capture, deploy, calibrate, replay, monitor, an experiment such as rope, or a ROS 2 YAML launch file.
        arguments: NAME:=VALUE, such as rig:=sim86 out:=takes teleop:=none, or take:=DIR rate:=0.5 loop:=true.
    """
    shipped = {path.name.partition(".")[0]: path for path in sorted((share_dir() / "launch").rglob("*.launch.yaml"))}
    file = shipped.get(graph.removesuffix(".launch.yaml"), Path(graph))
    if not file.is_file():
        terminal.bad_usage("launch", f"there is no graph {graph!r}. Give a file, or one of: {', '.join(shipped)}")
    if malformed := [argument for argument in arguments if ":=" not in argument]:
        terminal.bad_usage("launch", f"write {malformed[0]!r} as NAME:=VALUE")
    given = {name: value for name, _, value in (argument.partition(":=") for argument in arguments)}
    access.ensure_secret()
    try:
        description = describe(file.absolute(), given, os.environ)
    except ArgumentError as error:
        terminal.bad_usage("launch", str(error))
    # Each node would find these too, but then a dozen of them would say so.
    extras.require("ros")
    isolation.current_domain()
    if "rig" in description.values:
        board = description.values.get("board") if file == shipped["calibrate"] else None
        load_lab(description.values["rig"], board, description.values.get("task") if file in shipped.values() else None)
    runner.run(description)


def main(arguments: list[str]) -> None:
    terminal.run("launch", launch, arguments)
