"""Reads a calibration in any of the forms that users have one."""

from pathlib import Path

from robostage.calibration import colmap, ros_yaml
from robostage.calibration.footage import Footage
from robostage.calibration.loose import inside
from robostage.errors import RefusedError
from robostage.rig.calibration import Calibration, is_calibration, other_size, read_calibration


def read_any(path: Path) -> Calibration:
    """A calibration file, a ROS camera_info file or a folder of those, or a COLMAP model's folder."""
    if not path.is_dir():
        is_info = path.suffix.lower() in ros_yaml.SUFFIXES and path.is_file() and not is_calibration(path)
        return ros_yaml.read_infos([path]) if is_info else read_calibration(path)
    for folder in path, path / "0", path / "sparse", path / "sparse" / "0":
        if colmap.holds_model(folder):
            return colmap.read_model(folder)
    if infos := inside(path, ros_yaml.SUFFIXES):
        return ros_yaml.read_infos(infos)
    raise RefusedError(f"{path} holds neither a COLMAP model nor ROS camera_info files")


def give_lenses(footage: Footage, path: Path) -> None:
    known = read_any(path).cameras
    if not known.keys() & footage.sources.keys():
        raise RefusedError(f"{path} has lenses for {', '.join(list(known)[:5])}, and no camera here has such a name")
    for name in known.keys() & footage.sources.keys():
        if (size_px := footage.sources[name].size_px) == known[name].size:
            footage.sources[name].lens = known[name].lens
        else:
            del footage.sources[name]
            footage.unusable[name] = f"it {other_size(size_px, known[name].size)}"
