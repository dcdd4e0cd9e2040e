"""The picture that was scored, for a browser that may not know its format."""

import base64

from oodflow.explain.thumbnails import data_url, preview
from oodflow.inputs.decode import decode
from oodflow.inputs.frames import OVERVIEW_SIDE, Frame
from oodflow.inputs.items import Item
from oodflow.inputs.limits import NO_LIMITS
from oodflow.inputs.view import View
from oodflow.inputs.window import Window
from oodflow_worker.messages import Preview

_LONGEST_SIDE = 1600


def preview_of(item: Item, scored: Frame, view: View, similar: tuple[str, str] | None, with_original: bool) -> Preview:
    """All of the upright image, also where the detector looks at a region."""
    side = min(_LONGEST_SIDE, max(scored.size))
    whole = View(size=scored.size, resolution=side if side > OVERVIEW_SIDE else None, window=view.window)
    frame = scored if view.vectors else decode(item.read(), NO_LIMITS, whole)
    return Preview(
        picture=data_url(preview(frame, side), "jpeg" if whole.resolution else "png"),
        size=scored.size,
        similar=similar,
        original=base64.b64encode(item.file_bytes()).decode() if with_original else None,
    )


def preview_without_detector(item: Item, window: Window | None, with_original: bool) -> Preview:
    view = View(window=window)
    return preview_of(item, decode(item.read(), NO_LIMITS, view), view, None, with_original)
