import contextlib
import json
from pathlib import Path

import pytest
from support import robostage, sim_rig, write_rig

from robostage.errors import RefusedError
from robostage.nodes.twin_session import private_graph


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A graph that tests share is put back to rest after a failure, which would otherwise fail every later try."""
    try:
        return (yield)
    except Exception:
        for service in ("/take/stop", "/safety/resume") if "graph" in item.funcargs else ():
            with contextlib.suppress(RefusedError):
                item.funcargs["graph"].client.call(service)
        raise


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
    """With smaller live pictures, since the usual ones leave two slow cores nothing to spare."""
    folder = tmp_path_factory.mktemp("demo")
    rig = write_rig(folder, live=3, dome=sim_rig()["dome"], light={"driver": "twin"})
    result = robostage("demo", "--headless", "--takes", 1, "--seed", 7, "--rig", rig, "--json", cwd=folder)
    assert result.returncode == 0, result.stderr
    (take,) = json.loads(result.stdout)
    return Path(take["path"])
