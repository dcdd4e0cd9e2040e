"""A warning, before any training, that a fit will take hours or days."""

import logging
import time
from collections.abc import Mapping

import torch

from oodflow.config import FitConfig
from oodflow.encoders.base import Encoder
from oodflow.fitting.split import Split
from oodflow.fitting.trainer import with_variants
from oodflow.fitting.variants import read_again
from oodflow.inputs.view import View
from oodflow.runtimes.batching import stacked
from oodflow.signals.base import Signal
from oodflow.signals.likelihood import Likelihood

_HOUR = 3600
_DAY = 86_400
_WORTH_TIMING = 200
"""With fewer images, timing an encoder would cost more than the warning is worth."""

log = logging.getLogger(__name__)


def warn_if_long(
    encoders: Mapping[str, Encoder],
    signals: list[Signal],
    view: View,
    split: Split,
    config: FitConfig,
    device: torch.device,
) -> None:
    """Two things can take so long: a large frozen encoder, and the paper's flow."""
    training = len(with_variants(split.training))
    held_out = len(with_variants(split.validation + split.calibration))
    seconds = sum(each.density.forecast_seconds(training, held_out) for each in signals if isinstance(each, Likelihood))
    for encoder in encoders.values():
        count = held_out + (training if config.settings.uses_every_image else min(training, encoder.training_limit))
        if count > _WORTH_TIMING and not encoder.learns:
            seconds += count * _seconds_an_image(encoder, view, split, device)
    if seconds > 2 * _HOUR:
        duration = f"{seconds / _DAY:,.0f} days" if seconds > 2 * _DAY else f"{seconds / _HOUR:.0f} hours"
        log.warning(
            "This fit will take about %s on this hardware. A GPU, fewer images, %s would shorten it.",
            duration,
            config.settings.ways_to_shorten,
        )


@torch.no_grad()
def _seconds_an_image(encoder: Encoder, view: View, split: Split, device: torch.device) -> float:
    inputs = stacked(read_again(split.training[:1], view), encoder.inputs, device)
    for _ in range(2):  # the first pass also pays for setting the network up
        started = time.perf_counter()
        encoder(inputs).embedding.cpu()
    return time.perf_counter() - started
