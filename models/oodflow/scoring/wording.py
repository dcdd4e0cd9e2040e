"""Plain words for each kind of signal and measurement."""

from oodflow.scoring import signals
from oodflow.spaces.names import PERCEPTUAL_AE, PIXEL_AE, PIXELS, parse

_LOWER_AND_HIGHER = {
    "brightness": ("darker", "brighter"),
    "highlights": ("darker highlights", "brighter highlights"),
    "contrast": ("less contrast", "more contrast"),
    "detail": ("less fine detail", "more fine detail or noise"),
    "noise": ("less grain and fine detail", "more noise"),
    "colour": ("less colour", "more colour"),
    signals.LIKELIHOOD: ("a less familiar subject", "a more familiar subject"),
    signals.PROFILE: ("a less usual mix of coarse and fine structure", "a more usual mix of coarse and fine structure"),
    signals.NEIGHBOURS: ("closer to known images", "further from any known image"),
    signals.PATCHES: ("more familiar regions", "a less familiar region"),
}
_PIXEL_SPACES = (PIXEL_AE, PIXELS, PERCEPTUAL_AE)
_PIXEL_LIKELIHOOD = ("less likely shapes and shading", "simpler shapes and shading")


def comparative(key: str, higher: bool) -> str:
    """Words that "than normal images" can follow."""
    pixels = signals.kind_of(key) == signals.LIKELIHOOD and parse(signals.space_of(key))[0] in _PIXEL_SPACES
    return (_PIXEL_LIKELIHOOD if pixels else _LOWER_AND_HIGHER[signals.kind_of(key)])[higher]
