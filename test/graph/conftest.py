import contextlib
import json
from pathlib import Path

import pytest
from support import robostage, write_rig

from robostage.nodes.twin_session import private_graph


@pytest.fixture
def capture(tmp_path):
    """Starts the capture graph on a small twin, recording into tmp_path/takes."""
    with contextlib.ExitStack() as stack:

        def start(rig=None, environment=None, ready=True, launch="capture", **arguments):
            arguments = {"rig": rig or write_rig(tmp_path), "out": tmp_path / "takes", "repeat": "false"} | arguments
            arguments = ({"console": "false"} if launch == "capture" else {}) | arguments
            graph = stack.enter_context(private_graph(launch, arguments, **(environment or {})))
            stack.callback(lambda: print(graph.log))
            if ready:
                graph.wait_until_ready()
            return graph

        yield start


@pytest.fixture(scope="session")
def demo_take(tmp_path_factory):
    result = robostage("demo", "--headless", "--takes", 1, "--seed", 7, "--json", cwd=tmp_path_factory.mktemp("demo"))
    assert result.returncode == 0, result.stderr
    (take,) = json.loads(result.stdout)
    return Path(take["path"])
