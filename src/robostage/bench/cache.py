"""Where benchmarks keep the takes and models that cost minutes to make."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "robostage" / name
