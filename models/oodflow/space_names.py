"""What spaces and their encoders are called. The front end needs this, so it loads no torch."""

from oodflow.errors import InputError

PIXEL_AE, DINOV2, RESNET18, VECTORS = "pixel-ae", "dinov2", "resnet18", "vectors"
PIXELS, EFFICIENTNET, PERCEPTUAL_AE = "pixels", "efficientnet", "perceptual-ae"
BUILT_IN = (PIXEL_AE, DINOV2, RESNET18, VECTORS, PIXELS, EFFICIENTNET, PERCEPTUAL_AE)
HUB, TIMM, ONNX = "hf", "timm", "onnx"
CHOICES = f"{', '.join(BUILT_IN)}, hf:ORG/MODEL, hf:FOLDER, timm:NAME or onnx:FILE"
_TAKING_A_SOURCE = (HUB, TIMM, ONNX, RESNET18, EFFICIENTNET, PERCEPTUAL_AE)


def parse(name: str) -> tuple[str, str]:
    """`KIND` or `KIND:SOURCE` as its two parts. The source of weights is a name on the hub, a folder or a file."""
    kind, _, source = name.partition(":")
    if name not in BUILT_IN and not (source and kind in _TAKING_A_SOURCE):
        raise InputError(f"unknown space {name!r}: use {CHOICES}")
    return kind, source
