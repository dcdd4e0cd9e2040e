"""The input size and the normalisation that a pretrained model was trained with."""

import json
from typing import Any

from pydantic import BaseModel

from oodflow.encoders.hub import Place
from oodflow.encoders.pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN

_DEFAULT_SIDE = 224
PREPROCESSOR_FILE = "preprocessor_config.json"
_PROCESSOR_FILE = "processor_config.json"


class Preprocessing(BaseModel):
    side: int
    mean: list[float]
    deviation: list[float]


def read_preprocessing(place: Place, model_config: Any) -> Preprocessing:
    """A model that has neither file gets the size in its own configuration, and ImageNet's normalisation."""
    timm = getattr(model_config, "pretrained_cfg", None)
    if timm:
        return Preprocessing(side=timm["input_size"][-1], mean=timm["mean"], deviation=timm["std"])
    found = read_settings(place, PREPROCESSOR_FILE) or read_settings(place, _PROCESSOR_FILE).get("image_processor", {})
    if found.get("do_normalize") is False:
        found |= {"image_mean": [0, 0, 0], "image_std": [1, 1, 1]}
    return from_settings(found, model_config)


def from_settings(found: dict[str, Any], model_config: Any) -> Preprocessing:
    size = found.get("crop_size") or found.get("size", getattr(model_config, "image_size", _DEFAULT_SIDE))
    side = size.get("height") or size.get("shortest_edge", _DEFAULT_SIDE) if isinstance(size, dict) else size
    mean = found.get("image_mean", IMAGENET_MEAN)
    return Preprocessing(side=side, mean=mean, deviation=found.get("image_std", IMAGENET_DEVIATION))


def read_settings(place: Place, name: str) -> dict[str, Any]:
    file = place.optional_file(name)
    return json.loads(file.read_bytes()) if file else {}
