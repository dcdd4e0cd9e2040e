"""From the user's data to a fit's images, and the view through which the detector sees them."""

import logging
from collections import Counter

import numpy as np
from PIL import Image

from oodflow.config import FitConfig
from oodflow.errors import InputError
from oodflow.fitting import presets, sample, shapes
from oodflow.fitting.sample import Example
from oodflow.fitting.split import LEAST_CROSSED, LEAST_PLAIN, may_cross
from oodflow.fitting.summary import DatasetSummary
from oodflow.inputs.data import Data
from oodflow.inputs.decode import upright_image
from oodflow.inputs.spool import Spool
from oodflow.inputs.view import WHOLE, View
from oodflow.inputs.window import Window
from oodflow.progress import Progress
from oodflow.space_names import VECTORS

_TOO_FEW = "add more normal images"
_TOO_FEW_FRESH = "calibrate on a fair sample that the fit has not seen, or correct a few false alarms with teach --fine"

log = logging.getLogger(__name__)


def for_fit(
    data: Data, config: FitConfig, spool: Spool, progress: Progress
) -> tuple[list[Example], View, DatasetSummary]:
    mask = _mask(config, data)
    least = LEAST_CROSSED if may_cross(config) else LEAST_PLAIN
    if VECTORS in config.spaces:
        return _vectors(data, config.seed, least, progress)
    read_twice = presets.may_search(config) or config.roi or mask or config.window
    examples, summary = sample.draw(data, WHOLE, config.seed, progress, spool if read_twice else None, deep=spool)
    sample.require_enough(len(examples), least, summary, _TOO_FEW)
    if config.roi or mask:
        examples = shapes.of_one_shape(examples, mask.size if mask else None, summary, least)
    view = presets.with_resolution(_view(examples, config, mask), config)
    deep = [example.levels for example in examples if example.levels]
    view = view.model_copy(update={"window": Window.choose(deep, len(examples), config.window)})
    if view.roi or view.resolution or view.window or deep:
        examples = sample.through(view, examples, summary, progress)
    return _different(examples, summary, least, _TOO_FEW), view, summary


def for_calibration(
    data: Data, view: View, known_hashes: np.ndarray, seed: int, spool: Spool, progress: Progress
) -> tuple[list[Example], DatasetSummary]:
    """Without the images that the detector's models were fitted on."""
    known = set(known_hashes.tolist())
    fresh, summary = sample.draw(data, view, seed, progress, spool if view.resolution else None, known)
    return _different(fresh, summary, LEAST_PLAIN, _TOO_FEW_FRESH), summary


def _vectors(data: Data, seed: int, least: int, progress: Progress) -> tuple[list[Example], View, DatasetSummary]:
    examples, summary = sample.draw(data, View(vectors=True), seed, progress)
    sample.require_enough(len(examples), least, summary, _TOO_FEW)
    names_by_size = {example.frame.size: example.name for example in examples}
    if len(names_by_size) > 1:
        widths = " and ".join(f"{name} has {width}" for (width, _), name in list(names_by_size.items())[:2])
        raise InputError(f"the vectors must all have as many numbers, but {widths}")
    return examples, View(vectors=True, size=examples[0].frame.size), summary


def _different(examples: list[Example], summary: DatasetSummary, least: int, remedy: str) -> list[Example]:
    for warning in summary.warnings:
        log.warning("%s", warning)
    examples = sample.one_of_each_scene(examples, summary)
    sample.require_enough(len(examples), least, summary, remedy)
    return examples


def _mask(config: FitConfig, data: Data) -> Image.Image | None:
    try:
        return None if config.mask is None else upright_image(config.mask, data.limits)
    except InputError as error:
        raise type(error)(f"the mask: {error}") from None


def _view(examples: list[Example], config: FitConfig, mask: Image.Image | None) -> View:
    sizes = [example.frame.size for example in examples]
    if config.roi or mask:
        return View.around(Counter(sizes).most_common(1)[0][0], config.roi, mask)
    width, height = np.median(sizes, axis=0)
    return View(size=(int(width), int(height)))
