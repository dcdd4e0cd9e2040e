"""What each space that users can name is made of."""

from typing import NamedTuple

from oodflow.encoders import names
from oodflow.encoders.backbone import BackboneEncoder
from oodflow.encoders.base import Encoder
from oodflow.encoders.efficientnet import ClassifierEncoder
from oodflow.encoders.given import GivenEncoder
from oodflow.encoders.onnx_file import OnnxEncoder
from oodflow.encoders.perceptual_ae import PerceptualAeEncoder
from oodflow.encoders.pixel_ae import PixelAeEncoder
from oodflow.encoders.pixels import PixelEncoder
from oodflow.encoders.resnet import ResNetEncoder
from oodflow.encoders.timm_model import TimmEncoder
from oodflow.flows.paper.straight_path import FOR_VECTORS, Hyperparameters
from oodflow.signals.arrangement import Arrangement
from oodflow.signals.base import Signal
from oodflow.signals.blank import Blank
from oodflow.signals.count import Count
from oodflow.signals.likelihood import Likelihood
from oodflow.signals.neighbours import Neighbours
from oodflow.signals.palette import Palette
from oodflow.signals.profile import Profile
from oodflow.signals.seams import Seams


class Description(NamedTuple):
    encoder: type[Encoder]
    signals: tuple[type[Signal], ...]
    paper_flow: Hyperparameters = FOR_VECTORS


_FOR_CODES = Hyperparameters(batch_size=128, epochs=100)
_DESCRIPTIONS = {
    names.PIXEL_AE: Description(PixelAeEncoder, (Likelihood, Profile, Palette, Arrangement, Blank, Seams), _FOR_CODES),
    names.DINOV2: Description(BackboneEncoder, (Likelihood, Neighbours)),
    names.HUB: Description(BackboneEncoder, (Likelihood, Neighbours)),
    names.TIMM: Description(TimmEncoder, (Likelihood, Neighbours)),
    names.ONNX: Description(OnnxEncoder, (Likelihood, Neighbours)),
    names.VECTORS: Description(GivenEncoder, (Likelihood, Neighbours)),
    names.RESNET18: Description(ResNetEncoder, (Likelihood, Neighbours, Count)),
    names.PIXELS: Description(PixelEncoder, (Likelihood,), Hyperparameters(batch_size=256, epochs=150)),
    names.EFFICIENTNET: Description(ClassifierEncoder, (Likelihood,)),
    names.PERCEPTUAL_AE: Description(PerceptualAeEncoder, (Likelihood,), _FOR_CODES),
}


def describe(space: str) -> Description:
    return _DESCRIPTIONS[names.parse(space)[0]]
