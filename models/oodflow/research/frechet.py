"""The Fréchet distance between two sets of images, in the features of a pretrained network."""

import logging

import numpy as np
import torch

from oodflow.encoders.backbone import BackboneEncoder
from oodflow.errors import UnavailableError
from oodflow.inputs.frames import Frame
from oodflow.runtimes.training import Stage
from oodflow.space_names import DINOV2, HUB

INCEPTION = "timm/inception_v3.tv_in1k"
_BATCH = 16

log = logging.getLogger(__name__)


class Embedder:
    """Inception where it can be had, and DINOv2 otherwise. Their distances are on different scales, so show `name`."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        try:
            self._encoder = BackboneEncoder.plain(f"{HUB}:{INCEPTION}", device)
            self.name = "inception"
        except UnavailableError:
            log.warning("%s cannot be loaded, so distances are in DINOv2 features. They are not FIDs.", INCEPTION)
            self._encoder = BackboneEncoder.plain(DINOV2, device)
            self.name = "dinov2"

    def __call__(self, frames: list[Frame], stage: Stage) -> np.ndarray:
        found = stage.batches(lambda batch: {"pooled": self._encoder.pooled(batch)}, frames, _BATCH, self._device)
        return found["pooled"].double().cpu().numpy()


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """|m1 - m2|² + tr(C1 + C2 - 2 sqrt(C1 C2)), for the means and covariances of two sets of rows.

    With C = R'R, the last trace is the nuclear norm of R1 R2', which stays exact with fewer rows than columns.
    """
    one, other = (np.linalg.qr(rows - rows.mean(0), mode="r") / np.sqrt(len(rows) - 1) for rows in (first, second))
    spread = np.square(one).sum() + np.square(other).sum() - 2 * np.linalg.norm(one @ other.T, "nuc")
    return max(0.0, float(np.square(first.mean(0) - second.mean(0)).sum() + spread))
