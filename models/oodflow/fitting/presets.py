"""From a plan and the size of the images to a detector's spaces and view. Needs no torch."""

import math
from dataclasses import replace

from oodflow.config import PRESETS, FitConfig
from oodflow.encoders.names import DINOV2, HUB, PIXEL_AE, RESNET18, VECTORS, parse
from oodflow.errors import InputError
from oodflow.inputs.frames import Size
from oodflow.inputs.view import View

_SPACES = {
    "fast": (PIXEL_AE, RESNET18),
    "balanced": (PIXEL_AE, DINOV2, RESNET18),
    "thorough": (PIXEL_AE, DINOV2, RESNET18),
}
_LARGER_DINOV2 = f"{HUB}:facebook/dinov2-base"
_LEAST_SEARCHED_SIDE = 64
"""A smaller image has no detail that its features as a whole would miss."""
_MOST_ZOOM = 4
_MOST_ELONGATION = 8


def check(plan: FitConfig) -> FitConfig:
    """Refuse, before any image is read, an option that would change nothing."""
    kinds = _kinds(plan)
    if VECTORS in kinds and (len(kinds) > 1 or plan.roi or plan.mask or plan.window):
        raise InputError("the vectors space sees no image, so it takes no other space, region, mask or window")
    if plan.precision == "int8" and not kinds & {DINOV2, HUB, RESNET18}:
        raise InputError("int8 is for the dinov2, resnet18 and hf: spaces; the others run in float32")
    if plan.precision == "bfloat16" and not kinds & {DINOV2, HUB}:
        raise InputError(
            "bfloat16 is for the dinov2 and hf: spaces; resnet18 takes int8, and the others run in float32"
        )
    if plan.resolution and (plan.paper or RESNET18 not in kinds):
        raise InputError(f"a resolution takes the {RESNET18} space, which every preset has, and the fast recipe")
    return plan


def may_search(plan: FitConfig) -> bool:
    return not plan.paper and bool(_kinds(plan) & {DINOV2, HUB, RESNET18})


def with_resolution(view: View, plan: FitConfig) -> View:
    """A resolution beyond the camera's own would show nothing more."""
    size, preset = view.region_size, PRESETS[plan.preset]
    if not may_search(plan) or math.prod(size) < _LEAST_SEARCHED_SIDE**2:
        return view
    side = preset.side if RESNET18 in _kinds(plan) else preset.backbone_side
    usual = min(round(side * _elongation(size)), _MOST_ZOOM * max(size))
    return view.model_copy(update={"resolution": min(plan.resolution or usual, max(usual, *size))})


def with_spaces(plan: FitConfig, view: View) -> FitConfig:
    """Beside DINOv2, ResNet-18 is there only for the search. With none, `thorough` spends its time on the subject."""
    spaces = _spaces(plan)
    if not (plan.spaces or view.resolution) and DINOV2 in spaces:
        spaces = (PIXEL_AE, _LARGER_DINOV2 if plan.preset == "thorough" else DINOV2)
    return replace(plan, spaces=spaces)


def _spaces(plan: FitConfig) -> tuple[str, ...]:
    return tuple(dict.fromkeys(plan.spaces)) or ((PIXEL_AE,) if plan.paper else _SPACES[plan.preset])


def _kinds(plan: FitConfig) -> set[str]:
    return {parse(space)[0] for space in _spaces(plan)}


def _elongation(size: Size) -> float:
    """The long side of this shape, in sides of the square with its area."""
    return min(math.sqrt(max(size) / min(size)), _MOST_ELONGATION)
