"""The options of a fit and of a lesson. They lie apart from the fitting, since a front end must not load torch."""

# ruff: noqa: RUF009 (`option` makes a field, as `dataclasses.field` does)

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import FiniteFloat, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from oodflow.errors import InputError
from oodflow.options import check_options, option
from oodflow.recipes import RECIPES, Recipe
from oodflow.space_names import CHOICES

RecipeName = Literal["fast", "paper"]
DensityName = Literal["cfm", "pcf"]
Precision = Literal["float32", "float16", "bfloat16", "int8"]
PresetName = Literal["fast", "balanced", "thorough"]
ToleranceName = Literal["none", "normal", "wide"]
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
    bank: BankSize
    """For each encoder."""


PRESETS: dict[PresetName, Preset] = {
    "fast": Preset(288, BankSize(6000, components=48, nearest=5)),
    "balanced": Preset(336, BankSize(16_000)),
    "thorough": Preset(448, BankSize(24_000)),
}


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


def _read_spaces(spaces: str | Sequence[str] | None) -> tuple[str, ...]:
    return (spaces,) if isinstance(spaces, str) else tuple(spaces or ())


@dataclass(frozen=True)
class FitConfig:
    """The options of a fit. `Detector.fit`, `oodflow fit` and `POST /v1/detectors` all take them from here."""

    preset: PresetName = option("balanced", "How hard to look for small defects.")
    resolution: int | None = option(
        None, "The long side at which to search, up to the camera's own.", metavar="PIXELS", ge=64, le=16_384
    )
    roi: tuple[int, int, int, int] | None = option(
        None,
        "Look only at this region: X,Y,W,H in pixels of the upright images.",
        metavar="X,Y,W,H",
        text_type=str | None,
        parse=read_roi,
    )
    mask: bytes | None = field(default=None, repr=False)
    """An image file. It is no plain option, since it travels as a file."""
    window: tuple[float, float] | None = option(
        None,
        "The levels to see as black and white: LOW,HIGH. Without it they are chosen from the images.",
        metavar="LOW,HIGH",
        text_type=str | None,
        parse=read_window,
    )
    tolerance: ToleranceName = option(
        "normal", "How much change of light, colour, position and compression still counts as normal."
    )
    spaces: tuple[str, ...] = option(
        (),
        f"In place of the preset's spaces: {CHOICES}. May be repeated.",
        alias="space",
        text_type=list[str] | None,
        parse=_read_spaces,
    )
    recipe: RecipeName = option("fast", "`paper` is for research, and needs a GPU at full size.")
    density: DensityName = option("cfm", "`pcf` needs no ODE, and shows how the images vary.")
    precision: Precision = option(
        "float32", "Of the pretrained networks. int8 is the fastest on a CPU, and float16 on a GPU."
    )
    epochs: int | None = option(
        None, "The most that the autoencoder may train, and the paper recipe's flow.", ge=1, le=10**9
    )
    width: int | None = option(None, "Of the paper recipe's network, in place of the paper's own.", ge=1)
    alpha: float | None = option(None, "The false-alarm rate to store as the default.", gt=0, lt=1)
    pictures: bool = option(False, "Keep small pictures of some of the images in the detector, for the web page.")
    seed: int = option(0, "The same seed and images give the same detector on one machine.", ge=0, le=2**32 - 1)

    def __post_init__(self) -> None:
        check_options(self)
        if self.density == "pcf" and self.paper:
            raise InputError("the paper recipe has a flow of its own: use the pcf density with the fast recipe")
        if self.width is not None and not self.paper:
            raise InputError("a width is for the paper recipe; the fast one chooses its own")
        if self.width is not None and self.width % _WIDTH_UNIT:
            raise InputError(f"the width must be a positive multiple of {_WIDTH_UNIT}, not {self.width}")

    @property
    def paper(self) -> bool:
        return self.recipe == "paper"

    @property
    def settings(self) -> Recipe:
        """Of its recipe."""
        return RECIPES[self.recipe]


@dataclass(frozen=True)
class ThresholdTarget:
    """The options of a lesson. `Detector.teach`, `oodflow teach` and the `teach` route all take them from here."""

    alpha: float | None = option(None, "The false-alarm rate to store as the default.", gt=0, lt=1)
    catch: float | None = option(
        None, "Store the least alpha that catches this share of known defects.", metavar="SHARE", gt=0, le=1
    )
    threshold: float | None = option(
        None, "Flag the scores above this, whatever the rate of false alarms.", metavar="SCORE", ge=-1e6, le=1e6
    )
    min_size: int | None = option(
        None, "Pass an image whose boxes are all smaller than this. 0 undoes it.", metavar="PIXELS", ge=0, le=10**6
    )
    max_false_alarms: float | None = option(
        None,
        "The most that a share to catch may cost before the version is held back. [default: 0.1]",
        metavar="RATE",
        gt=0,
        lt=1,
    )

    def __post_init__(self) -> None:
        check_options(self)
        if self.alpha is not None and self.catch is not None:
            raise InputError("give an alpha or a share to catch, not both: each decides the other")
        if self.threshold is not None and (self.alpha is not None or self.catch is not None):
            raise InputError("give a threshold, or an alpha or a share to catch, not both: each decides the other")

    @property
    def changes_the_decision(self) -> bool:
        return any(each is not None for each in (self.alpha, self.catch, self.threshold, self.min_size))
