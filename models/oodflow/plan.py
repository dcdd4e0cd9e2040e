"""How a fit should train. Apart from the training itself because the front end must not load torch."""

from dataclasses import dataclass
from typing import Literal, get_args

from oodflow.errors import InputError

Recipe = Literal["fast", "paper"]
DensityName = Literal["cfm", "pcf"]
Precision = Literal["float32", "bfloat16", "int8"]
_WIDTH_UNIT = 8


@dataclass(frozen=True)
class Plan:
    recipe: Recipe = "fast"
    epochs: int | None = None
    width: int | None = None
    density: DensityName = "cfm"
    precision: Precision = "float32"

    def __post_init__(self) -> None:
        for option, choices in (("recipe", Recipe), ("density", DensityName), ("precision", Precision)):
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

    @property
    def paper(self) -> bool:
        return self.recipe == "paper"
