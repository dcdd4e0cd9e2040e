"""Decoding and framing JPEGs on a GPU, where a processor's cores could not keep up with the network.

Its pixels differ from Pillow's by a level or two, so only a float16 detector uses it. Any other file goes to Pillow.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import cache
from itertools import islice

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from oodflow.errors import InputError
from oodflow.inputs.batches import Batch, Label, Outcome, outcome_of
from oodflow.inputs.data import Data
from oodflow.inputs.decode import naming_the_cause, opened, orientation_of
from oodflow.inputs.frames import OVERVIEW_SIDE, Frame, Size
from oodflow.inputs.items import Item
from oodflow.inputs.limits import ImageLimits
from oodflow.inputs.view import View
from oodflow.progress import Progress
from oodflow.runtimes.batching import resized_on_device
from oodflow.runtimes.devices import batch_scale

_START = b"\xff\xd8\xff"
_END = b"\xff\xd9"
_PIXELS_AT_ONCE = 10_000_000
"""For each 2 GB of the card's memory."""
_MOST_THREADS = 8

_Read = tuple[Label, bytes | Outcome]


def suits(view: View) -> bool:
    return not (view.vectors or view.window or view.mask)


def decoded_on_device(
    data: Data, view: View, size: int, device: torch.device, read_ahead: bool, progress: Progress
) -> Iterator[Batch]:
    """In input order. With `read_ahead`, the next batch is decoded in its own stream while this one is scored."""
    items = iter(data)
    pending: deque[Future[Batch]] = deque()
    while batch := [_read(item, data.limits, view) for item in islice(items, size)]:
        progress("decode", len(batch), 0)
        pending.append(_decoding_thread().submit(_decode_batch, batch, data.limits, view, device))
        if len(pending) > read_ahead:
            yield pending.popleft().result()
    yield from (each.result() for each in pending)


def _read(item: Item, limits: ImageLimits, view: View) -> _Read:
    """Only bytes can wait: a caller may fill the same array or image again for the next item."""
    label = Label(item.name, item.time)
    try:
        picture = item.read()
    except InputError as error:
        return label, error
    return label, picture if isinstance(picture, bytes) else outcome_of(picture, limits, view)


def _decode_batch(batch: list[_Read], limits: ImageLimits, view: View, device: torch.device) -> Batch:
    files = {row: each for row, (_, each) in enumerate(batch) if isinstance(each, bytes)}
    outcomes: dict[int, Outcome] = {row: each for row, (_, each) in enumerate(batch) if not isinstance(each, bytes)}
    by_size = defaultdict(list)
    for row, file in files.items():
        by_size[_plain_jpeg_size(file, limits)].append(row)
    by_size.pop(None, None)
    for size, rows in by_size.items():
        assert size
        step = max(1, int(_PIXELS_AT_ONCE * batch_scale(device)) // (size[0] * size[1]))
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            with suppress(RuntimeError, ImportError, InputError):  # Pillow then reads them, or names the cause
                outcomes |= dict(zip(part, _frames([files[row] for row in part], size, view, device), strict=True))
    rest = [row for row in files if row not in outcomes]
    outcomes |= dict(
        zip(rest, _pillow_threads().map(lambda row: outcome_of(files[row], limits, view), rest), strict=True)
    )
    return [(label, outcomes[row]) for row, (label, _) in enumerate(batch)]


def _plain_jpeg_size(file: bytes, limits: ImageLimits) -> Size | None:
    """Of a whole, upright JPEG in grey or RGB. The card's decoder would fill in one that is cut short."""
    if not (file.startswith(_START) and file.endswith(_END)):
        return None
    with suppress(InputError), naming_the_cause():
        image = opened(file, limits)
        if isinstance(image, Image.Image) and image.mode in ("L", "RGB") and orientation_of(image) == 1:
            return image.size
    return None


@torch.inference_mode()
def _frames(files: list[bytes], size: Size, view: View, device: torch.device) -> list[Frame]:
    """By the steps of `View.frame`. Each frame has its pixels on the device too."""
    from torchvision.io import ImageReadMode, decode_jpeg

    box = view.box_in(size)
    left, top, width, height = box
    factor = view.reduction((width, height))
    with torch.cuda.stream(_stream(device)) if device.type == "cuda" else nullcontext():
        encoded = [torch.frombuffer(bytearray(file), dtype=torch.uint8) for file in files]
        images = torch.stack(decode_jpeg(encoded, ImageReadMode.RGB, device))
        region = images[:, :, top : top + height, left : left + width]
        region = region.to(torch.float16 if device.type == "cuda" else torch.float32)
        region = functional.avg_pool2d(region, factor, ceil_mode=True).float().add_(0.5).floor_()
        overviews = resized_on_device(
            region, (min(region.shape[3], OVERVIEW_SIDE), min(region.shape[2], OVERVIEW_SIDE))
        )
        details = resized_on_device(region, view.detail_size(box)) if view.resolution else overviews
        host_overviews = _on_host(overviews)
        host_details = _on_host(details)
    return [
        Frame(
            host_overviews[row],
            size,
            box,
            host_details[row] if view.resolution else None,
            resident=(overviews[row], details[row]),
        )
        for row in range(len(files))
    ]


def _on_host(pixels: Tensor) -> np.ndarray:
    """It waits for the stream, so that another stream may then read the pixels."""
    return torch.empty_like(pixels, device="cpu", pin_memory=pixels.is_cuda).copy_(pixels).numpy()


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@cache
def _decoding_thread() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)


@cache
def _pillow_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(torch.get_num_threads(), _MOST_THREADS))
