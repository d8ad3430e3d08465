"""Pretrained networks, whose features of each view's newest frame join the encoder's own."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from robostage import extras
from robostage.errors import RefusedError

_SHORT_NAMES = {"dinov2-small": "facebook/dinov2-small", "resnet-18": "microsoft/resnet-18"}
_KINDS = {"dinov2": "Dinov2Backbone", "resnet": "ResNetBackbone"}
_MEAN, _SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # ImageNet's, which both kinds learned with
_TUNING_SHARE = 0.02


def _pretrained(name: str) -> Any:
    extras.require("backbones")
    import transformers

    transformers.logging.set_verbosity_error()  # or it reports the classifier, which is not used, as unexpected
    source = _SHORT_NAMES.get(name.lower()) or str(Path(name).expanduser())
    try:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        if (kind := _KINDS.get(config.model_type)) is None:
            raise RefusedError(f"{name} is a {config.model_type}, and a backbone must be a DINOv2 or a ResNet")
        if config.model_type == "resnet":
            config.out_indices = [2, 3]
        model, report = getattr(transformers, kind).from_pretrained(
            source, config=config, use_safetensors=True, attn_implementation="eager", output_loading_info=True
        )
    except (OSError, ValueError) as error:
        raise RefusedError(
            f"the backbone {name} can't be loaded. Give {' or '.join(_SHORT_NAMES)}, a name at Hugging Face, or a "
            f"folder with config.json and model.safetensors ({str(error).splitlines()[0]})"
        ) from error
    if lacking := sorted(report["missing_keys"]):
        raise RefusedError(f"the backbone {name} lacks {len(lacking)} of its weights, such as {lacking[0]}")
    return model


class Backbone(nn.Module):
    def __init__(self, name: str, is_tuned: bool, views: int, outputs: int, size_px: int) -> None:
        """`views` are stacked, as they are in the encoder's first layer."""
        super().__init__()
        self.pretrained, self._views = _pretrained(name).eval().requires_grad_(is_tuned), views
        patch_px = getattr(self.pretrained.config, "patch_size", 1)
        self._size_px = patch_px * math.ceil(size_px / patch_px)
        self.joins = nn.ModuleList(
            nn.Sequential(nn.Conv2d(views * channels, outputs, 1, bias=False), nn.BatchNorm2d(outputs))
            for channels in self.pretrained.channels
        )
        for parameter in self.pretrained.parameters():
            parameter.rate_share = _TUNING_SHARE  # or tuning would wipe out what it knows

    def train(self, mode: bool = True) -> "Backbone":
        """It keeps the statistics of its pretraining, since a stage's pictures are all alike."""
        super().train(mode).pretrained.eval()
        return self

    def forward(self, pictures: Tensor, side: int) -> Tensor:
        """From bytes, by sample and view together, colour, row and column, to a map with such a side."""
        mean, spread = (torch.tensor(each, device=pictures.device)[:, None, None] for each in (_MEAN, _SPREAD))
        levels = nn.functional.interpolate((pictures.float() - mean) / spread, self._size_px, mode="bilinear")
        maps = [
            join(each.reshape(-1, self._views * int(each.shape[1]), *map(int, each.shape[2:])))
            for join, each in zip(self.joins, self.pretrained(levels).feature_maps, strict=True)
        ]
        return torch.stack([nn.functional.interpolate(each, side, mode="bilinear") for each in maps]).sum(0)
