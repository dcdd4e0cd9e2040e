"""Choosing the encoders and signals of a new detector."""

import math

import torch

from oodflow import space_names
from oodflow.config import FitConfig
from oodflow.encoders.base import Encoder, FitContext
from oodflow.encoders.pretrained import PretrainedEncoder
from oodflow.encoders.registry import ENCODERS
from oodflow.fitting.split import Split
from oodflow.fitting.trainer import memory_rows
from oodflow.fitting.variants import read_again
from oodflow.inputs.view import View
from oodflow.signals.base import Signal
from oodflow.signals.likelihood import Likelihood
from oodflow.signals.patch_search import PatchSearch
from oodflow.signals.registry import SIGNALS

_RANGE_IMAGES = 16
"""They show int8 how far each layer's inputs reach."""


def build(config: FitConfig, view: View, split: Split, device: torch.device) -> tuple[dict[str, Encoder], list[Signal]]:
    """All are opened before any is trained, so that a bad one fails early."""
    context = FitContext(
        config=config,
        view=view,
        frames=[example.frame for example in split.training],
        cross_fitted=bool(split.others),
        teachers=len(memory_rows(split, view)[: PatchSearch.training_limit]),
        calibration_images=len(split.calibrated),
    )
    encoders = {space: ENCODERS[space_names.parse(space)[0]].create(space, context, device) for space in config.spaces}
    for encoder in encoders.values():
        if isinstance(encoder, PretrainedEncoder) and encoder.config.precision == "int8":
            step = math.ceil(len(split.training) / _RANGE_IMAGES)
            encoder.quantise(read_again(split.training[::step], view))
    classes = [Likelihood] if config.settings.likelihood_only else SIGNALS.values()
    signals = [each(own).to(device) for each in classes for own in each.configure(encoders, context)]
    return encoders, signals
