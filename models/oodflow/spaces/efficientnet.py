"""The `efficientnet` space: the pooled features of an ImageNet classifier, EfficientNet-B4 unless another is named."""

import torch
from torch import Tensor

from oodflow.extras import import_extra
from oodflow.flows.paper.straight_path import FOR_VECTORS
from oodflow.images.decode import Frame
from oodflow.spaces.backbone import Backbone
from oodflow.spaces.base import Settings
from oodflow.spaces.fixed import FixedSpace
from oodflow.spaces.hub import Origin

_B4 = "timm/efficientnet_b4.ra2_in1k"


class EfficientNetSpace(FixedSpace):
    batch_size = 16
    paper_hyperparameters = FOR_VECTORS

    def __init__(self, name: str, device: torch.device, stored: Settings | None) -> None:
        super().__init__(name, device)
        import_extra("timm")
        self.backbone = Backbone(Origin.of(name, _B4, stored), device)
        self.settings = self.backbone.origin.settings()
        if stored is not None:
            self._build(stored)

    def feature_shape(self, training: list[Frame]) -> list[int]:
        return list(self.encode(training[:1]).shape[1:])

    def encode(self, frames: list[Frame]) -> Tensor:
        return self.backbone.features(frames)[0]
