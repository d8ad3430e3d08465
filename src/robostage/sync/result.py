"""What sync says of each camera. Each uncertainty is two standard deviations."""

from typing import Literal

import pydantic

from robostage.stored import Stored

UNMEASURED = "its timestamps alone"


class Video(pydantic.BaseModel):
    path: str
    camera: str
    light_on_s: float | None = None
    """When the first pulse reached half brightness, after the middle of the first frame's middle row's exposure."""
    uncertainty_s: float | None = None
    problem: str | None = None
    note: str | None = None
    method: Literal["flash", "audio"] | None = None
    keyframe: int | None = None
    """The first frame that is at least half lit, counted from 0."""
    in_blind_gap: bool | None = None
    """Whether that edge fell between two frames."""
    duration_s: float | None = None
    rate_hz: float | None = None
    readout_s: float | None = None
    drift_ppm: float = 0.0
    start_s: float | None = None
    """The first frame's time: after the take's start, or for loose videos after the first pulse."""
    robot_uncertainty_s: float | None = None
    """Of any frame's time in the take, against the joint states'."""
    audio_light_on_s: float | None = None
    qr_start_s: float | None = None
    """When the QR counter began, after the first frame."""

    def time_s(self, frame_s: float) -> float:
        """On the timeline of `start_s`, for a frame this long after the video's first."""
        assert self.start_s is not None
        return self.start_s + frame_s * (1 + self.drift_ppm * 1e-6)


class LiveCamera(pydantic.BaseModel):
    camera: str
    latency_s: float
    """How much later its stamps are than its exposures."""
    robot_uncertainty_s: float
    method: str
    readout_s: float | None = None


class Alignment(Stored):
    videos: list[Video]
    live_cameras: list[LiveCamera] = pydantic.Field(default_factory=list)
    light_edges: list[tuple[float, bool]] = pydantic.Field(default_factory=list)
    """When the light truly switched, and whether to on."""
