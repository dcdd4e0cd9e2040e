"""Giving a fit's images their variants, and reading images and variants again with their detail."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from oodflow.errors import InputError
from oodflow.fitting.sample import Example
from oodflow.fitting.split import Split
from oodflow.fitting.tolerance import Tolerance
from oodflow.inputs.decode import decode, upright_image
from oodflow.inputs.formats.upright import Upright
from oodflow.inputs.frames import Frame
from oodflow.inputs.limits import NO_LIMITS
from oodflow.inputs.view import View
from oodflow.progress import Progress

_MOST_DOUBLED = 300
"""Up to so many images, each teaches both as it is and as a variant. With more, every second one is varied."""
_MOST_THREADS = 8
_ROWS_A_STEP = 32


def add_variants(split: Split, tolerance: Tolerance, view: View, seed: int, progress: Progress) -> None:
    """Every second held-out image is calibrated on as its variant. It keeps its original, which drift is judged by."""
    random = np.random.default_rng([seed, 1])
    doubled = bool(split.others) and len(split.everyone) <= _MOST_DOUBLED
    held_out = set(split.held_out)
    varied = []
    for position, example in enumerate(split.everyone):
        if not (doubled or position % 2):
            continue
        variation = tolerance.draw(random)
        if example in held_out:
            example.variant = replace(example, variation=variation)
            example.calibrates_varied = bool(position % 2)
            varied.append(example.variant)
        else:
            example.variation = variation
            varied.append(example)
    for start in range(0, len(varied), _ROWS_A_STEP):
        part = varied[start : start + _ROWS_A_STEP]
        for example, frame in zip(part, _read(part, view), strict=True):
            if view.resolution:
                example.source = example.item()  # the new overview is no longer the picture itself
            example.frame = replace(frame, detail=None)
        progress("variants", start + len(part), len(varied))


def read_again(examples: list[Example], view: View) -> list[Frame]:
    """With their detail, if the view has any."""
    return _read(examples, view) if view.resolution else [example.frame for example in examples]


def _read(examples: list[Example], view: View) -> list[Frame]:
    def frame_of(example: Example, picture: object) -> Frame:
        if example.variation is None:
            return decode(picture, NO_LIMITS, view)  # type: ignore[arg-type]
        if not view.resolution:
            overview = example.variation(Image.fromarray(example.frame.overview))
            return replace(example.frame, overview=np.asarray(overview))
        image = upright_image(picture, NO_LIMITS, view.window)  # type: ignore[arg-type]
        factor = view.reduction(view.region_size if view.roi else image.size) // 2
        return view.frame(Upright.of(example.variation(image.reduce(factor) if factor > 1 else image)))

    threads = min(torch.get_num_threads(), _MOST_THREADS)
    frames: list[Frame] = []
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(examples), 2 * threads):  # so that few whole files are held at once
            part = examples[start : start + 2 * threads]
            pictures = [_picture(example) if view.resolution else None for example in part]
            frames += pool.map(frame_of, part, pictures)
    return frames


def _picture(example: Example) -> object:
    try:
        return example.item().read()
    except InputError as error:
        raise InputError(f"{example.name}: {error}. Leave the images as they are until the fit has ended") from None
