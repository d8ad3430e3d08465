import numpy as np
import pytest

from robostage.sync.flash_detector import FlashDetector

PERIOD_NS = 33_333_333
RANDOM = np.random.default_rng(0)
SCENE = RANDOM.uniform(20, 200, (30, 40))


def edges(frames):
    detector = FlashDetector()
    noisy = (np.clip(frame + RANDOM.normal(0, 1, frame.shape), 0, 255).astype(np.uint8) for frame in frames)
    found = (detector.add(index * PERIOD_NS, frame) for index, frame in enumerate(noisy))
    return [(edge.stamp_ns / PERIOD_NS, edge.on) for edge in found if edge]


@pytest.mark.parametrize("gain", [1.25, 4.0])
@pytest.mark.parametrize("part", [0.0, 0.3, 0.7])
def test_each_edge_is_found_once_and_within_a_frame(gain, part):
    lit = [0] * 10 + [part] + [1] * 20 + [1 - part] + [0] * 10
    (on_at, on), (off_at, off) = edges([SCENE * (1 + (gain - 1) * share) for share in lit])
    assert (on, off) == (True, False)
    assert (on_at, off_at) == pytest.approx((10.5 - part, 31.5 - part), abs=0.5)


def test_something_bright_passing_is_no_flash():
    frames = [SCENE.copy() for _ in range(20)]
    for frame in frames[8:14]:
        frame[:, :20] = 240
    assert edges(frames) == []


def test_a_slow_change_of_daylight_is_no_flash():
    assert edges([SCENE * gain for gain in np.linspace(0.5, 1.2, 90)]) == []
