"""Whether an image holds the usual number of each kind of part."""

from collections.abc import Mapping

from torch import Tensor

from oodflow.encoders.base import Encoder, FitContext
from oodflow.encoders.resnet import ResNetEncoder
from oodflow.signals import kinds
from oodflow.signals.amounts import Amounts
from oodflow.signals.base import Encoded, SignalConfig


class Count(Amounts):
    kind = kinds.COUNT

    @classmethod
    def configure(cls, encoders: Mapping[str, Encoder], context: FitContext) -> list[SignalConfig]:
        """A convolution's patch depends only on what lies near it, so such patches add up as parts do."""
        local = [space for space, each in encoders.items() if isinstance(each, ResNetEncoder) and each.has_patches]
        return [SignalConfig(spaces=[space]) for space in local]

    def cells(self, encoded: Encoded) -> Tensor:
        patches = encoded.features[self.space].patches
        assert patches is not None
        return patches.flatten(1, 2)
