import json
import os
import shutil
import subprocess
import sys

from support import ROOT, write_rig


def test_the_demo_runs_in_a_fresh_environment_from_a_wheel_built_from_the_source_archive(tmp_path):
    # The ROS builds of this environment have set these for themselves.
    own = ("LD_LIBRARY_PATH", "_ROS_WHEELS_BOOTSTRAP_COMPLETE", "PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if name not in own}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each node would compile all that it imports

    def run(*command, status=0):
        result = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=tmp_path, env=environment)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "takes", "src", "build"))
    shutil.copytree(ROOT / "src/robostage", tmp_path / "source/src/robostage")
    run(sys.executable, "-m", "build", "--outdir", tmp_path, tmp_path / "source")
    shutil.rmtree(tmp_path / "source")
    run(sys.executable, "-m", "venv", "venv")
    install = ["venv/bin/pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt"]
    demo = ["venv/bin/robostage", "demo", "--takes", 1, "--json", "--rig", write_rig(tmp_path)]
    run(*install, next(tmp_path.glob("*.whl")))
    assert "pip install 'robostage[ros]'" in run(*demo, status=1).stderr
    run(*install, "robostage[ros]")
    (take,) = json.loads(run(*demo).stdout)
    assert (take["status"], take["label"], take["movies"]) == ("complete", "success", 2)
    shutil.rmtree(tmp_path / "venv")
