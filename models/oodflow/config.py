"""What a user asks of a fit. Apart from the fitting itself because the front end must not load torch."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from pydantic import FiniteFloat, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from oodflow.errors import InputError

Recipe = Literal["fast", "paper"]
DensityName = Literal["cfm", "pcf"]
Precision = Literal["float32", "bfloat16", "int8"]
PresetName = Literal["fast", "balanced", "thorough"]
RESOLUTIONS = range(64, 16_385)
_WIDTH_UNIT = 8
_WINDOW = TypeAdapter(tuple[FiniteFloat, FiniteFloat])
_ROI = TypeAdapter(tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt])


class BankSize(NamedTuple):
    patches: int
    components: int = 96
    """The nearest patches are looked for along this many principal axes."""
    nearest: int = 8


class Preset(NamedTuple):
    side: int
    """An image is searched in as many pixels as a square of this side has."""
    backbone_side: int
    """The same, for DINOv2."""
    bank: BankSize
    """For each encoder."""


PRESETS: dict[PresetName, Preset] = {
    "fast": Preset(384, 224, BankSize(8000, components=64, nearest=5)),
    "balanced": Preset(384, 224, BankSize(16_000)),
    "thorough": Preset(448, 448, BankSize(24_000)),
}


@dataclass(frozen=True)
class FitConfig:
    recipe: Recipe = "fast"
    epochs: int | None = None
    width: int | None = None
    density: DensityName = "cfm"
    precision: Precision = "float32"
    preset: PresetName = "balanced"
    resolution: int | None = None
    roi: tuple[int, int, int, int] | None = None
    mask: bytes | None = field(default=None, repr=False)
    """An image file."""
    spaces: tuple[str, ...] = ()
    """In place of the preset's."""
    seed: int = 0
    alpha: float | None = None
    """To store as the default."""
    window: tuple[float, float] | None = None
    pictures: bool = True
    """Whether the detector keeps small pictures of some of its images."""

    def __post_init__(self) -> None:
        named = {"recipe": Recipe, "density": DensityName, "precision": Precision, "preset": PresetName}
        for option, choices in named.items():
            if (chosen := getattr(self, option)) not in get_args(choices):
                raise InputError(f"unknown {option} {chosen!r}: use {' or '.join(get_args(choices))}")
        if self.density == "pcf" and self.paper:
            raise InputError("the paper recipe has a flow of its own: use the pcf density with the fast recipe")
        if self.epochs is not None and self.epochs < 1:
            raise InputError(f"epochs must be at least 1, not {self.epochs}")
        if self.width is not None and not self.paper:
            raise InputError("a width is for the paper recipe; the fast one chooses its own")
        if self.width is not None and (self.width < 1 or self.width % _WIDTH_UNIT):
            raise InputError(f"the width must be a positive multiple of {_WIDTH_UNIT}, not {self.width}")
        if self.resolution is not None and self.resolution not in RESOLUTIONS:
            raise InputError(
                f"the resolution must be from {RESOLUTIONS[0]} to {RESOLUTIONS[-1]} pixels, not {self.resolution}"
            )
        if self.alpha is not None and not 0 < self.alpha < 1:
            raise InputError(f"alpha is a false-alarm rate, and must lie between 0 and 1, not {self.alpha:g}")
        check_seed(self.seed)

    @property
    def paper(self) -> bool:
        return self.recipe == "paper"


@dataclass(frozen=True)
class ThresholdTarget:
    """What a lesson asks of the default alpha: to be this, or to be the least that catches this share of defects."""

    alpha: float | None = None
    catch: float | None = None

    def __post_init__(self) -> None:
        if self.alpha is not None and self.catch is not None:
            raise InputError("give an alpha or a share to catch, not both: each decides the other")
        if self.catch is not None and not 0 < self.catch <= 1:
            raise InputError(f"the share to catch must be above 0 and at most 1, not {self.catch:g}")


def check_seed(seed: int) -> int:
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed must be from 0 to {2**32 - 1}, not {seed}")
    return seed


def read_roi(roi: str | Sequence[int] | None) -> tuple[int, int, int, int] | None:
    """From `X,Y,W,H`, or from the four numbers."""
    if roi is None:
        return None
    try:
        return _ROI.validate_python(roi.split(",") if isinstance(roi, str) else roi)
    except ValidationError:
        raise InputError(
            f"the region must be X,Y,W,H in whole pixels, with a positive width and height, not {roi!r}"
        ) from None


def read_window(window: str | Sequence[float] | None) -> tuple[float, float] | None:
    """From `LOW,HIGH`, or from the two numbers."""
    if window is None:
        return None
    with suppress(ValidationError):
        low, high = _WINDOW.validate_python(window.split(",") if isinstance(window, str) else window)
        if low < high:
            return low, high
    raise InputError(f"the window must be LOW,HIGH in the images' own levels, with LOW below HIGH, not {window!r}")
