"""What the signals of image quality share: they belong to the pixel autoencoder, and read the overview."""

from collections.abc import Mapping

from oodflow.encoders.base import Encoder, FitContext
from oodflow.encoders.pixel_ae import PixelAeEncoder
from oodflow.inputs.specs import InputSpec, Overview
from oodflow.signals.base import ImageSignal, SignalConfig


class QualityConfig(SignalConfig):
    size: tuple[int, int]
    """The height and width at which the overview is read."""
    masked: bool = False


class QualitySignal(ImageSignal):
    Config = QualityConfig
    config: QualityConfig
    useful_beside_patches = True

    @classmethod
    def configure(cls, encoders: Mapping[str, Encoder], context: FitContext) -> list[SignalConfig]:
        if not cls.useful_beside_patches and any(encoder.has_patches for encoder in encoders.values()):
            return []
        return [
            QualityConfig(spaces=[space], size=encoder.config.measured_size, masked=bool(context.view.mask))
            for space, encoder in encoders.items()
            if isinstance(encoder, PixelAeEncoder)
        ]

    @property
    def picture(self) -> InputSpec:
        return Overview(*self.config.size)

    @property
    def inputs(self) -> list[InputSpec]:
        return [self.picture]
