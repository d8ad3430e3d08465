import contextlib

import pytest
from fleet_support import eventually, fleet_rig, small_fleet
from main_pc import MainPc

from robostage.rig.loader import load_lab
from robostage.takes.store import Store


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def fleet(stack, tmp_path):
    fleet = small_fleet(stack, tmp_path)
    stack.callback(lambda: print(*(log.read_text() for log in tmp_path.glob("pi*/log"))))
    return fleet


@pytest.fixture
def start_pc(stack, fleet, tmp_path):
    def start(ready=True, folder="takes", **changes):
        pc = MainPc(load_lab(fleet_rig(fleet, tmp_path, **changes)), Store(tmp_path / folder))
        stack.callback(pc.close)
        if ready:
            pc.wait(lambda report: not report.waiting and not report.missing)
        return pc

    return start


@pytest.fixture
def pc(start_pc):
    return start_pc()


@pytest.fixture
def all_cleared(fleet, tmp_path):
    """Waits until no take is pending, and no host keeps anything."""

    def wait():
        eventually(lambda: not [*tmp_path.glob("*/*/video/.pending"), *tmp_path.glob("pi*/spool/[!.]*")])

    return wait
