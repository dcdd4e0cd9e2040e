"""Which flow a space gets, as a configuration to store, and the density that a configuration describes."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from oodflow.config import FitConfig
from oodflow.flows.cfm import CfmDensity
from oodflow.flows.density import Density
from oodflow.flows.paper.density import PaperDensity
from oodflow.flows.paper.straight_path import Hyperparameters
from oodflow.flows.pcf.density import PcfDensity


class CfmConfig(BaseModel):
    kind: Literal["cfm"] = "cfm"
    hidden: int

    def build(self, shape: list[int]) -> Density:
        return CfmDensity(math.prod(shape), self.hidden)


class PcfConfig(BaseModel):
    kind: Literal["pcf"] = "pcf"
    contours: int
    layers: int = 6
    hidden: int = 64
    bins: int = 8

    def build(self, shape: list[int]) -> Density:
        return PcfDensity(math.prod(shape), self.contours, self.layers, self.hidden, self.bins)


class PaperConfig(BaseModel):
    kind: Literal["paper"] = "paper"
    hyperparameters: Hyperparameters

    def build(self, shape: list[int]) -> Density:
        return PaperDensity(shape, self.hyperparameters)


FlowConfig = Annotated[CfmConfig | PcfConfig | PaperConfig, Field(discriminator="kind")]


def choose_flow(space: str, width: int, training_images: int, config: FitConfig) -> FlowConfig:
    if config.density == "pcf":
        return PcfConfig(contours=min(8, width - 1))
    if config.paper:
        return PaperConfig(hyperparameters=Hyperparameters.of(space).under(config))
    return CfmConfig(hidden=min(512, max(64, training_images // 2)))
