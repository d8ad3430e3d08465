import os

import pytest
from hypothesis import HealthCheck, settings
from support import share_dir, sim_rig, write_rig

from robostage.bench.hostile import CROWDED_RIG
from robostage.nodes import isolation
from robostage.rig.loader import load_lab

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def never_the_callers_domain():
    """Whatever a test starts without naming a domain lands in a private one, on loopback."""
    domain, held = isolation.private_domain()
    with held:
        os.environ["ROS_DOMAIN_ID"] = str(domain)
        isolation.stay_on_loopback(os.environ)
        yield


@pytest.fixture(scope="session")
def lab():
    return load_lab("sim")


@pytest.fixture(scope="session")
def seven_joint_lab(tmp_path_factory):
    """The xArm6 with one more joint, about a tilted axis, before its gripper."""
    folder = tmp_path_factory.mktemp("seven")
    urdf = (share_dir() / "urdf/xarm6.urdf").read_text()
    fixed = '<joint name="gripper_mount" type="fixed">'
    turning = (
        '<joint name="joint7" type="revolute"><origin xyz="0 0 0.05"/><axis xyz="0.6 0.8 0"/>'
        '<limit lower="-0.6" upper="0.6" velocity="2" effort="20"/>'
    )
    assert fixed in urdf
    (folder / "seven.urdf").write_text(urdf.replace(fixed, turning))
    arm = sim_rig()["arm"]
    return load_lab(write_rig(folder, arm=arm | {"urdf": "seven.urdf", "home_rad": [*arm["home_rad"], 0]}))


@pytest.fixture(scope="session")
def crowded_lab(tmp_path_factory):
    path = tmp_path_factory.mktemp("crowded") / "rig.yaml"
    path.write_text(CROWDED_RIG)
    return load_lab(path)


@pytest.fixture(params=["lab", "seven_joint_lab"])
def any_lab(request):
    return request.getfixturevalue(request.param)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem != "test_install")  # the longest of those that run together
    for item in items:
        timed = item.path.stem in ("test_floodlight", "test_live_cameras", "test_vive", "test_xarm")
        if timed or (item.path.parent.name in ("graph", "launch") and item.path.stem != "test_install"):
            item.add_marker("alone")
        elif item.path.stem in ("test_reconstruct", "test_splats"):
            item.add_marker("last")
        elif item.path.parent.name == "unit" and item.path.stem not in ("test_console", "test_launcher", "test_store"):
            item.add_marker("patient")
