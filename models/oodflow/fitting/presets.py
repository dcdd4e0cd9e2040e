"""From a fit's options and the size of its images to a detector's spaces, view and tolerance. Needs no torch."""

import math
from dataclasses import replace

from oodflow.config import PRESETS, FitConfig
from oodflow.errors import InputError
from oodflow.fitting.tolerance import Tolerance
from oodflow.inputs.frames import Size
from oodflow.inputs.view import View
from oodflow.space_names import DINOV2, HUB, PIXEL_AE, RESNET18, TIMM, VECTORS, parse

_SPACES = {
    "fast": (PIXEL_AE, RESNET18),
    "balanced": (PIXEL_AE, DINOV2, RESNET18),
    "thorough": (PIXEL_AE, DINOV2, RESNET18),
}
_LARGER_DINOV2 = f"{HUB}:facebook/dinov2-base"
_WITH_PATCHES = {DINOV2, HUB, TIMM, RESNET18}
_LEAST_PHOTOGRAPH_SIDE = 64
"""A smaller image has no detail that its features as a whole would miss."""
_MOST_ZOOM = 4
_MOST_ELONGATION = 8


def check(config: FitConfig) -> FitConfig:
    """Refuse, before any image is read, an option that would change nothing."""
    kinds = _kinds(config)
    if VECTORS in kinds and (len(kinds) > 1 or config.roi or config.mask or config.window):
        raise InputError("the vectors space sees no image, so it takes no other space, region, mask or window")
    if config.precision in ("int8", "float16") and not kinds & _WITH_PATCHES:
        raise InputError(
            f"{config.precision} is for the dinov2, resnet18, hf: and timm: spaces; the others run in float32"
        )
    if config.precision == "bfloat16" and not kinds & (_WITH_PATCHES - {RESNET18}):
        raise InputError(
            "bfloat16 is for the dinov2, hf: and timm: spaces; resnet18 takes int8, and the others run in float32"
        )
    if config.resolution and not (may_search(config) and kinds & {RESNET18, DINOV2}):
        raise InputError(f"a resolution takes the {RESNET18} or {DINOV2} space, as presets have, and the fast recipe")
    return config


def may_search(config: FitConfig) -> bool:
    return not config.settings.likelihood_only and bool(_kinds(config) & _WITH_PATCHES)


def with_resolution(view: View, config: FitConfig) -> View:
    """A resolution beyond the camera's own would show nothing more."""
    size = view.region_size
    if not (may_search(config) and _is_photograph(view)):
        return view
    usual = min(round(PRESETS[config.preset].side * _elongation(size)), _MOST_ZOOM * max(size))
    return view.model_copy(update={"resolution": min(config.resolution or usual, max(usual, *size))})


def with_spaces(config: FitConfig, view: View) -> FitConfig:
    """Beside DINOv2, ResNet-18 is there only for the search. With none, `thorough` spends its time on the subject."""
    spaces = _spaces(config)
    if not (config.spaces or view.resolution) and DINOV2 in spaces:
        spaces = (PIXEL_AE, _LARGER_DINOV2 if config.preset == "thorough" else DINOV2)
    return replace(config, spaces=spaces)


def tolerance(config: FitConfig, view: View, deep: bool) -> Tolerance | None:
    """In a small image, a move of 2% is less than a pixel, and compression leaves little of it."""
    if config.settings.likelihood_only or view.vectors or not _is_photograph(view):
        return None
    return Tolerance.named(config.tolerance, deep)


def _is_photograph(view: View) -> bool:
    return math.prod(view.region_size) >= _LEAST_PHOTOGRAPH_SIDE**2


def _spaces(config: FitConfig) -> tuple[str, ...]:
    return tuple(dict.fromkeys(config.spaces)) or config.settings.spaces or _SPACES[config.preset]


def _kinds(config: FitConfig) -> set[str]:
    return {parse(space)[0] for space in _spaces(config)}


def _elongation(size: Size) -> float:
    """The long side of this shape, in sides of the square with its area."""
    return min(math.sqrt(max(size) / min(size)), _MOST_ELONGATION)
