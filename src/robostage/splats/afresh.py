"""The fit of one frame from its seeds."""

import statistics
from collections.abc import Iterator

from robostage.splats.cloud import Cloud, sheen_count
from robostage.splats.fitting import Fit, Recipe, Shot
from robostage.splats.footage import Footage
from robostage.splats.growth import LEAST_OPACITY
from robostage.splats.seeds import seeds_of
from robostage.splats.settings import Settings

_RATES = Cloud(6e-4, 4e-3, 0.015, 0.05, 0.015, 5e-4, 0, 0)
_LAST_SHARES = Cloud(0.03, 0.2, 0.2, 0.2, 0.2, 1, 1, 1)


def recipe_for(iterations: int, most_gaussians: int) -> Recipe:
    return Recipe(iterations, _RATES, _LAST_SHARES, Cloud(*[1e-8] * 8), most_gaussians)


class Afresh:
    """Per-frame takes all its pictures for one instant, as the paper does. Streaming knows how the arm was moving."""

    def __init__(self, footage: Footage, row: int, settings: Settings, device: str) -> None:
        self._arm, self._row, self._streams = footage.arm, row, settings.streams
        pictures, views = footage.pictures(footage.trained, row), [footage.view(name, row) for name in footage.trained]
        degree = settings.degree if settings.degree is not None else 1 if settings.streams else 3
        most = settings.gaussians or max(20_000, 2 * max(each.size for each in pictures) // 15)
        seeds = seeds_of(footage, row, pictures, sheen_count(degree), most)
        if footage.arm and settings.streams:
            seeds = footage.arm.carried(seeds, row, row)
        else:
            views = [view._replace(offset_s=0.0, readout_s=0.0) for view in views]
        self.iterations = settings.iterations or (2000 if settings.streams else 10_000)
        self._pixel_m = footage.size_m / statistics.median(view.lens.focal_px for view in views)
        self._shots = [Shot(view, rgb, view.whole) for view, rgb in zip(views, pictures, strict=True)]
        self._fit = Fit(seeds, recipe_for(self.iterations, most), footage.size_m, device)

    def run(self) -> Iterator[int]:
        return self._fit.steps(self._shots)

    def result(self) -> Cloud:
        cloud = self._fit.cloud
        cloud = cloud.only(cloud.opacities > LEAST_OPACITY / 4)
        cloud = self._arm.claim(cloud, self._row, self._pixel_m) if self._arm else cloud
        return self._arm.carried(cloud, self._row, self._row) if self._arm and self._streams else cloud
