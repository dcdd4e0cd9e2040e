"""The pooled features of an ImageNet classifier, EfficientNet-B4 unless another is named."""

from collections.abc import Sequence

from torch import Tensor

from oodflow.encoders.backbone import BackboneEncoder
from oodflow.encoders.features import Features


class ClassifierEncoder(BackboneEncoder):
    has_patches = False
    usual_source = "timm/efficientnet_b4.ra2_in1k"

    def features_of(self, outputs: Sequence[Tensor]) -> Features:
        return Features(outputs[0])
