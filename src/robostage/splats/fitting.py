"""The one training loop, over either rasteriser."""

import contextlib
import importlib.util
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from robostage import files
from robostage.errors import RefusedError
from robostage.geometry.arrays import Pixels
from robostage.jobs import threads
from robostage.splats.cloud import Cloud, sheen_count
from robostage.splats.growth import grown
from robostage.splats.view import View, Window, cropped

_GROWS_UNTIL, _GROWTHS = 0.6, 12


class Shot(NamedTuple):
    view: View
    rgb: Pixels
    window: Window


@dataclass(frozen=True)
class Recipe:
    iterations: int
    rates: Cloud
    """Adam's, for each part. Lengths are in the scene's size."""
    last_shares: Cloud
    """Of each rate, at the last iteration."""
    deadbands: Cloud
    """Gradients under these, which are sums over pixels, take smaller steps."""
    most_gaussians: int = 0
    """It densifies and prunes, and brings in harmonics by degrees, unless this is 0."""


def _gpu_objection() -> str:
    if not importlib.util.find_spec("gsplat"):
        return "gsplat is not installed. It is in the extra robostage[gsplat]"
    # It compiles itself on first use, and would wipe another process's build.
    (folder := files.cache_folder("gsplat")).mkdir(parents=True, exist_ok=True)
    with files.waiting_for_lock(folder / ".lock"), contextlib.redirect_stdout(sys.stderr):
        try:
            if importlib.import_module("gsplat.cuda._backend")._C is None:
                return "gsplat finds no nvcc to compile itself with. Install the CUDA toolkit"
        except (RuntimeError, OSError, TypeError) as error:
            return f"gsplat can't compile itself: {str(error)[-500:]}"
    return ""


def device_for(asked: str, tell: Callable[[str], object]) -> str:
    torch.set_num_threads(min(torch.get_num_threads(), threads.cores()))
    if asked == "cpu" or (asked == "auto" and not torch.cuda.is_available()):
        return "cpu"
    if not torch.cuda.is_available():
        raise RefusedError("torch finds no GPU here. Give --device cpu, or install a CUDA build of torch")
    if not (why := _gpu_objection()):
        return "cuda"
    if asked == "cuda":
        raise RefusedError(why)
    tell(f"The GPU is not used, since {why}")
    return "cpu"


class Knob(NamedTuple):
    values: Tensor
    rate: float
    last_share: float
    deadband: float


class Fit:
    """`backdrop` is drawn too, and stays as it is."""

    _knobs: Sequence[Knob] = ()
    """What a subclass fits besides."""

    def __init__(
        self, cloud: Cloud, recipe: Recipe, size_m: float, device: str, backdrop: Sequence[Cloud] = ()
    ) -> None:
        self._backend: Any = importlib.import_module(f"robostage.splats.{device}")
        self._recipe, self._size_m, self._device = recipe, size_m, device
        self._backdrop = [each.each(lambda part: torch.from_numpy(part).to(device)) for each in backdrop]
        self._adopt(cloud.each(lambda part: torch.tensor(part, device=device)))

    def _adopt(self, cloud: Cloud) -> None:
        recipe, self._cloud = self._recipe, cloud
        means, *others = map(Knob, cloud, recipe.rates, recipe.last_shares, recipe.deadbands)
        means = means._replace(rate=means.rate * self._size_m, deadband=means.deadband / self._size_m)
        groups = [
            {"params": [knob.values.requires_grad_()], "eps": knob.deadband, "knob": knob}
            for knob in (means, *others, *self._knobs)
            if knob.rate
        ]
        self._adam = torch.optim.Adam(groups, fused=True)
        self._pulls, self._sightings = torch.zeros_like(cloud.logits), torch.zeros_like(cloud.logits)

    @property
    def cloud(self) -> Cloud:
        return self._posed().each(lambda part: part.detach().cpu().numpy())

    def _posed(self) -> Cloud:
        return self._cloud

    def _restrain(self) -> None:
        """For a subclass to change the gradients."""

    def step(self, shot: Shot, progress: float = 1.0) -> None:
        degree = math.floor(8 * progress) if self._recipe.most_gaussians else 3
        clouds = [self._posed().seen_by(shot.view), *self._backdrop]
        image, pulls = self._backend.draw(clouds, shot.view, shot.window, sheen_count(degree))
        true = torch.from_numpy(cropped(shot.rgb, shot.window)).to(self._device) / 255
        image.backward(self._backend.loss_slope(image.detach(), true))
        if self._recipe.most_gaussians and progress < _GROWS_UNTIL:
            self._pulls += (pull := pulls().sum(1))
            self._sightings += pull > 0
        self._restrain()
        for group in self._adam.param_groups:
            group["lr"] = group["knob"].rate * group["knob"].last_share ** progress
        self._adam.step()
        self._adam.zero_grad()

    def steps(self, shots: Sequence[Shot], seed: int = 0) -> Iterator[int]:
        """Each shot in turn, in a new order each round. It says how many are done after each."""
        random, count = np.random.default_rng(seed), self._recipe.iterations
        period = max(count * _GROWS_UNTIL // _GROWTHS, len(shots))
        rounds = (random.permutation(len(shots)) for _ in range(count))
        for done, number in zip(range(1, count + 1), (each for own in rounds for each in own), strict=False):
            self.step(shots[number], done / count)
            if self._recipe.most_gaussians and done % period == 0 and done < count * _GROWS_UNTIL:
                self._grow(math.ceil((count * _GROWS_UNTIL - done) / period))
            yield done

    def _grow(self, growths_left: int) -> None:
        with torch.no_grad():
            most, states = self._recipe.most_gaussians, [self._adam.state.get(part) for part in self._cloud]
            cloud, parents = grown(self._cloud, self._pulls, self._sightings, most, growths_left, self._size_m)
        self._adopt(cloud)
        for part, state in zip(self._cloud, states, strict=True):
            if state:
                self._adam.state[part] = {name: each[parents] if each.dim() else each for name, each in state.items()}
