"""Masks by Segment Anything 2, which the landmarks prompt."""

import cv2
import numpy as np

from robostage import extras
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.hands.masks import Mask, forearm_way, grown
from robostage.hands.recording import Shot
from robostage.hands.skeleton import KNUCKLES, WRIST

MODEL = "facebook/sam2.1-hiera-tiny"
_SIDE_PX = 1024
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_UP_THE_ARM_M = 0.05, 0.2


class Sam:
    def __init__(self, name_or_folder: str = MODEL) -> None:
        extras.require("backbones")
        import torch
        from transformers import Sam2Model

        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            self._model = Sam2Model.from_pretrained(name_or_folder).to(self._device).eval()
        except (OSError, ValueError) as error:
            raise RefusedError(f"can't load {name_or_folder}: {str(error).splitlines()[0]}") from error

    def __call__(self, shot: Shot, landmarks_m: Floats) -> Mask:
        """The hand and the sleeve are asked for apart, since they look nothing alike."""
        import torch

        arm_m = landmarks_m[WRIST] + np.outer(_UP_THE_ARM_M, forearm_way(landmarks_m))
        hand_px = shot.pixels_of(np.vstack([landmarks_m[[WRIST, 2, 3, 6, *KNUCKLES]], arm_m[0]]))[0]
        sleeve_px = _on_arm(shot, arm_m[1], landmarks_m[WRIST])
        prompts_px = np.array([hand_px, np.tile(sleeve_px, (len(hand_px), 1))])
        is_shown = shot.lens.shows(prompts_px)
        picture = (cv2.resize(shot.rgb, (_SIDE_PX, _SIDE_PX)) / 255 - _MEAN) / _SPREAD
        with torch.no_grad():
            made = self._model(
                pixel_values=torch.tensor(picture.transpose(2, 0, 1)[None]).float().to(self._device),
                input_points=torch.tensor(prompts_px[None] * _SIDE_PX / shot.lens.size_px).float().to(self._device),
                input_labels=torch.tensor(np.where(is_shown, 1, -1)[None]).to(self._device),
                multimask_output=False,
            )
        logits = made.pred_masks[0, :, 0].cpu().numpy()[is_shown.any(axis=1)].max(axis=0, initial=-1)
        return grown(cv2.resize(logits, shot.lens.size_px) > 0, max(shot.rgb.shape) // 200 + 1)


def _on_arm(shot: Shot, guess_m: Floats, wrist_m: Floats) -> Floats:
    """A wrist bends, so the prompt is the point with depth that is nearest to the guess. Without one there is none."""
    cloud_m = shot.cloud_m(4).reshape(-1, 3)
    apart_m = np.nan_to_num(np.linalg.norm(cloud_m - guess_m, axis=1), nan=np.inf)
    is_near = apart_m.min() < np.linalg.norm(guess_m - wrist_m) / 2 and cloud_m[apart_m.argmin(), 2] > 0.02
    return shot.pixels_of(cloud_m[apart_m.argmin()].astype(float))[0] if is_near else np.full(2, -1.0)
