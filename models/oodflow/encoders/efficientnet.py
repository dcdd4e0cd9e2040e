"""The pooled features of an ImageNet classifier, EfficientNet-B4 unless another is named."""

from collections.abc import Sequence

import torch
from torch import Tensor

from oodflow.encoders.backbone import BackboneEncoder
from oodflow.encoders.base import Files, Settings
from oodflow.encoders.features import Features
from oodflow.runtimes.extras import import_extra


class ClassifierEncoder(BackboneEncoder):
    has_patches = False
    usual_source = "timm/efficientnet_b4.ra2_in1k"

    def __init__(self, name: str, device: torch.device, stored: Settings | None, files: Files | None = None) -> None:
        import_extra("timm")
        super().__init__(name, device, stored, files)

    def features_of(self, outputs: Sequence[Tensor]) -> Features:
        return Features(outputs[0])
