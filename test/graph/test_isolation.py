import pytest
from support import robostage

from robostage.errors import RefusedError
from robostage.jobs import claims
from robostage.nodes import isolation


@pytest.fixture
def ordinary_domain(monkeypatch):
    """A real rig's claim on a domain that nothing else on this machine has claimed. No node is started for it."""
    domain = next(domain for domain in range(101, 60, -1) if not isolation.kinds_on(domain))
    monkeypatch.setenv("ROS_DOMAIN_ID", str(domain))
    return domain


def test_the_twin_and_a_real_rig_refuse_each_others_domain(ordinary_domain):
    for first, second in [("real", "twin"), ("twin", "real"), ("replay", "real")]:
        with isolation.claim(first, "arm"), pytest.raises(RefusedError, match="can't share ROS domain"):
            isolation.claim(second, "controller")
    assert isolation.kinds_on(ordinary_domain) == set()


def test_a_real_rig_never_joins_a_private_domain():
    with pytest.raises(RefusedError, match="kept for demos and tests"):
        isolation.claim("real", "arm")


def test_private_domains_differ_from_each_other_and_from_the_callers():
    held = [isolation.private_domain() for _ in range(8)]
    assert len({domain for domain, _ in held} | {isolation.current_domain()}) == 9
    for _, socket in held:
        socket.close()


@pytest.mark.parametrize("launch", ["capture", "replay"])
def test_the_twins_graph_and_a_driving_replay_refuse_to_start_beside_a_real_rig(launch, demo_take, tmp_path):
    arguments = (
        [f"out:={tmp_path}"] if launch == "capture" else [f"take:={demo_take}", "drive:=true", "start_arm:=false"]
    )
    with claims.try_claim(f"{isolation.current_domain()}/real/arm"):
        result = robostage("launch", launch, *arguments)
    assert (result.returncode, "with a real rig" in result.stderr) == (1, True)
