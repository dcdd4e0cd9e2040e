"""Which flow a space gets, as settings to store, and the flow that such settings describe."""

import math
from dataclasses import asdict
from typing import Any

from oodflow.config import FitConfig
from oodflow.flows.cfm import CfmDensity
from oodflow.flows.density import Density
from oodflow.flows.paper.density import PaperDensity
from oodflow.flows.paper.straight_path import Hyperparameters
from oodflow.flows.pcf.density import PcfDensity


def choose_flow(shape: list[int], training_images: int, paper: Hyperparameters, plan: FitConfig) -> dict[str, Any]:
    width = math.prod(shape)
    if plan.density == "pcf":
        return {"features": width, "pcf": PcfDensity.architecture(width)}
    if plan.paper:
        return {"features": width, "paper": asdict(paper.under(plan))}
    return {"features": width, "hidden": min(512, max(64, training_images // 2))}


def build_flow(settings: dict[str, Any]) -> Density:
    if "paper" in settings:
        return PaperDensity(settings["shape"], Hyperparameters(**settings["paper"]))
    if "pcf" in settings:
        return PcfDensity(settings["features"], **settings["pcf"])
    return CfmDensity(settings["features"], settings["hidden"])
