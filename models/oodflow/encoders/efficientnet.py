"""The pooled features of an ImageNet classifier, EfficientNet-B4 unless another is named."""

from oodflow.encoders.backbone import BackboneEncoder
from oodflow.encoders.base import Features, Inputs


class ClassifierEncoder(BackboneEncoder):
    usual_source = "timm/efficientnet_b4.ra2_in1k"
    searchable = False

    def forward(self, inputs: Inputs) -> Features:
        """The paper models these features at their own length."""
        return Features(self.backbone(inputs[self.picture])[0])
