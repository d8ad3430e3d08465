"""A calibration in words and as a table."""

from robostage.rig.calibration import Calibration

COLUMNS = (
    "camera",
    "size",
    "lens",
    "focal, px",
    "error, px",
    "observations",
    "coverage",
    "± mm",
    "± degrees",
    "depth error, mm",
)
_METHODS = {
    "scene": "from a static scene and a board",
    "board": "from a board",
    "hand_eye": "by hand-eye",
    "imported": "imported",
}


def headline(calibration: Calibration) -> str:
    count, total = len(calibration.cameras), len(calibration.cameras) + len(calibration.unplaced)
    frame = "Poses are in the frame of the arm's base."
    if not calibration.has_poses:
        frame = "It has lenses, and no poses."
    elif not calibration.anchored:
        frame = "It is unanchored: nothing ties it to the arm, so it gives no frames or keep-outs."
    return f"{count} of {total} cameras, {_METHODS.get(calibration.source, calibration.source)}. {frame}"


def _text(value: float | None, layout: str, scale: float = 1.0) -> str:
    return "" if value is None else layout.format(value * scale)


def rows_of(calibration: Calibration) -> list[list[str]]:
    return [
        [
            name,
            "{}x{}".format(*camera.size),
            camera.model + " and live view" * bool(camera.live_view),
            f"{camera.K[0][0]:.1f}",
            _text(camera.rms_px, "{:.2f}"),
            _text(camera.observations, "{:.0f}"),
            _text(camera.coverage, "{:.0%}"),
            _text(camera.position_uncertainty_m, "{:.1f}", 1000),
            _text(camera.rotation_uncertainty_deg, "{:.2f}"),
            _text(camera.depth_error_m, "{:+.1f}", 1000),
        ]
        for name, camera in calibration.cameras.items()
    ]
