import json
import os
import shutil
import subprocess
import sys

from support import ROOT, write_rig


def test_the_demo_runs_from_a_wheel_built_from_the_source_archive(tmp_path):
    def python(*arguments, **options):
        result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "takes", "*.egg-info", "src"))
    shutil.copytree(ROOT / "src/robostage", tmp_path / "source/src/robostage")
    python("-m", "build", "--outdir", tmp_path, tmp_path / "source")
    shutil.rmtree(tmp_path / "source")
    python("-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", next(tmp_path.glob("*.whl")))
    installed = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    assert python("-c", "import robostage.files as f; print(f.share_dir())", **installed).startswith(str(tmp_path))
    (take,) = json.loads(
        python("-m", "robostage", "demo", "--takes", 1, "--json", "--rig", write_rig(tmp_path), **installed)
    )
    assert (take["status"], take["label"], take["movies"]) == ("complete", "success", 2)
