"""The encoder of each kind of space that users can name."""

from oodflow import space_names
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

ENCODERS: dict[str, type[Encoder]] = {
    space_names.PIXEL_AE: PixelAeEncoder,
    space_names.DINOV2: BackboneEncoder,
    space_names.HUB: BackboneEncoder,
    space_names.TIMM: TimmEncoder,
    space_names.ONNX: OnnxEncoder,
    space_names.VECTORS: GivenEncoder,
    space_names.RESNET18: ResNetEncoder,
    space_names.PIXELS: PixelEncoder,
    space_names.EFFICIENTNET: ClassifierEncoder,
    space_names.PERCEPTUAL_AE: PerceptualAeEncoder,
}
