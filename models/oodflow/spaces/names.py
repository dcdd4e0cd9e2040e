"""What spaces are called. Apart from the registry because the front end needs it and must not load torch."""

from collections.abc import Sequence

from oodflow.errors import InputError
from oodflow.plan import Plan

PIXEL_AE, DINOV2, PIXELS, EFFICIENTNET, PERCEPTUAL_AE = "pixel-ae", "dinov2", "pixels", "efficientnet", "perceptual-ae"
BUILT_IN = (PIXEL_AE, DINOV2, PIXELS, EFFICIENTNET, PERCEPTUAL_AE)
HUB = "hf"
_TAKING_A_SOURCE = (HUB, EFFICIENTNET, PERCEPTUAL_AE)


def parse(name: str) -> tuple[str, str]:
    """`KIND` or `KIND:SOURCE` as its two parts. The source of weights is a name on the hub, or a folder."""
    kind, _, source = name.partition(":")
    if name not in BUILT_IN and not (source and kind in _TAKING_A_SOURCE):
        raise InputError(f"unknown space {name!r}: use {', '.join(BUILT_IN)}, hf:ORG/MODEL or hf:FOLDER")
    return kind, source


def check_spaces(names: Sequence[str] | str | None, plan: Plan) -> list[str]:
    """The spaces to fit, each once."""
    default = [PIXEL_AE] if plan.paper else [PIXEL_AE, DINOV2]
    chosen = [names] if isinstance(names, str) else list(dict.fromkeys(names or default))
    kinds = {parse(name)[0] for name in chosen}
    if plan.precision != "float32" and not kinds & {DINOV2, HUB}:
        raise InputError(f"{plan.precision} is for the dinov2 and hf: spaces; the others always run in float32")
    return chosen
