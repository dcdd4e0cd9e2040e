"""What a `View` makes of a picture, and what `explain.boxes` makes of a heat map, for any size and inside a graph."""

import numpy as np

from oodflow.explain import boxes
from oodflow.exporting import resampling
from oodflow.exporting.wiring import Number, Wire
from oodflow.inputs import view as views
from oodflow.inputs.frames import OVERVIEW_SIDE
from oodflow.inputs.specs import Detail, InputSpec, Mask, Overview
from oodflow.inputs.view import CELL, View

_WRONG_SHAPE = "the image must have the shape of those that the detector was fitted on"
BOX_REACH = 128
"""In cells from the peak. A graph grows a region by one cell a step."""


def level_type(view: View) -> np.dtype:
    """Of the graph's input. A detector with a window takes the levels that the window is stated in."""
    if view.window is None or view.window.white == 255:
        return np.dtype(np.uint8)
    return np.dtype(np.uint16 if (view.window.white or 0) > 255 else np.float32)


class Framing:
    """Sides are in the order of the axes here: height, then width."""

    def __init__(self, view: View, image: Wire) -> None:
        self._view = view
        picture = image.to("Squeeze", [0])
        self._size = picture.length(0), picture.length(1)
        self._starts = (picture.wiring.constant(0),) * 2
        self._sides = self._size
        picture = (self._region(picture) if view.roi else picture).cast()
        if view.window:
            scale = 255 / (view.window.high - view.window.low)
            picture = ((picture - view.window.low) * scale).clip(0, 255).to("Round")
        if view.visible:
            self._mask = picture.wiring.constant(np.asarray(view.visible)[..., None], np.uint8)
            shown = resampling.nearest(self._mask, *self._sides).cast() / 255
            picture = (picture - views.IGNORED) * shown + views.IGNORED
        self._factor = self._reduction()
        self._reduced = resampling.reduced(picture, self._factor)
        self._overview = self._at(*(self._reduced.length(axis).to("Min", OVERVIEW_SIDE) for axis in (0, 1)))
        if view.resolution:
            self._detail = self._at(*self._with_area(view.detail_area, CELL, views.MOST_STRETCH * view.resolution))

    def input(self, spec: InputSpec) -> Wire:
        """One input of the network, for a batch of one."""
        if isinstance(spec, Overview):
            return _as_batch(resampling.resized(self._overview, spec.height, spec.width))
        if isinstance(spec, Detail):
            return _as_batch(resampling.resized(self._detail, *self._sides_of(spec)) if spec.rule else self._detail)
        assert isinstance(spec, Mask)
        return self._visible(*(side // spec.stride for side in self._sides_of(spec.picture)))

    def first_box(self, heat: Wire) -> Wire:
        """x, y, width and height of the region around the hottest cell of a map, as `boxes.regions` finds it."""
        peak = heat.to("ReduceMax", keepdims=0)
        hot, region = ((heat >= peak * share).cast(np.float32).to("Unsqueeze", [0, 1]) for share in (boxes.EDGE, 1))
        for _ in range(BOX_REACH):
            region = region.to("MaxPool", kernel_shape=[3, 3], pads=[1, 1, 1, 1]) * hot
        spans = []
        for axis in (1, 0):
            inside = region.to("ReduceMax", [0, 1, 3 - axis], keepdims=0)
            cell = self._sides[axis] / heat.length(axis)
            first = (inside.to("ArgMax", keepdims=0).cast() * cell).to("Floor")
            end = ((inside.to("ArgMax", keepdims=0, select_last_index=1).cast() + 1) * cell).to("Ceil")
            spans.append((self._starts[axis] + first, end.to("Min", self._sides[axis]) - first))
        (x, width), (y, height) = spans
        return x.with_others(y, width, height)

    def over_the_whole(self, heat: Wire) -> Wire:
        """Rows x columns, with no value below 0."""
        for axis in (1, 0) if self._view.roi else ():
            heat = heat.to("Transpose")
            own = heat.length(0)
            start = self._starts[axis]
            length = self._sides[axis]
            whole = self._size[axis]
            count = (own * whole / length).to("Ceil").to("Min", own.to("Max", boxes.MOST_CELLS_A_SIDE))
            under = ((count.counted() + 0.5) * whole / count - start) * own // length
            over = (start + (own.counted() + 0.5) * length / own) * count // whole
            takes = under.column().equals(own.counted()).to("Max", count.counted().column().equals(over))
            heat = (takes.column() * heat).to("ReduceMax", [1], keepdims=0)
        return heat

    def _region(self, picture: Wire) -> Wire:
        assert self._view.roi and self._view.size
        usual = self._view.size[::-1]
        spans = []
        for axis, new in enumerate(self._size):
            start = self._view.roi[1 - axis]
            length = self._view.roi[3 - axis]
            first = (new * start / usual[axis]).to("Ceil").to("Min", new - 1)
            spans.append((first, (new * (start + length) // usual[axis] - first).to("Max", 1)))
        self._starts, self._sides = zip(*spans, strict=True)
        # ONNX has no way to raise an error but to make a node fail, whose name the runtime then reports.
        one = self._size[0] * usual[1]
        other = self._size[1] * usual[0]
        wrong = one.to("Max", other) * views.SHAPE_TOLERANCE < (one - other).to("Abs")
        zero = picture.wiring.node("Gather", picture.wiring.constant([0]), wrong.cast(np.int64), name=_WRONG_SHAPE)
        for axis, (first, side) in enumerate(spans):
            picture = picture.take(side.counted() + first + zero, axis)
        return picture

    def _sides_of(self, spec: InputSpec) -> tuple[Wire, Wire]:
        if isinstance(spec, Overview):
            return self._factor.wiring.constant(spec.height), self._factor.wiring.constant(spec.width)
        assert isinstance(spec, Detail)
        return self._with_area(*spec.rule) if spec.rule else (self._detail.length(0), self._detail.length(1))

    def _visible(self, rows: Wire, columns: Wire) -> Wire:
        """1 x rows x columns."""
        shares = resampling.resized(self._mask.cast(), rows, columns, kernel=resampling.BOX)
        return shares.to("Greater", 0).to("Transpose", perm=[2, 0, 1])

    def _reduction(self) -> Wire:
        height, width = self._sides
        most = height.to("Min", width) / OVERVIEW_SIDE
        if self._view.resolution:
            most = most.to("Min", (height * width / self._view.detail_area).to("Sqrt"))
        return (most >= 8) * 4 + (most >= 4) * 2 + (most >= 2) + 1

    def _at(self, height: Wire, width: Wire) -> Wire:
        """A picture that has this size already is left as it is, though its last row may be partial."""
        same = height.equals(self._reduced.length(0)) * width.equals(self._reduced.length(1))
        down, across = (side / self._factor for side in self._sides)
        extent = down + same * (height - down), across + same * (width - across)
        return resampling.resized(self._reduced, height, width, extent)

    def _with_area(self, area: Number, unit: int, longest: float) -> tuple[Wire, Wire]:
        height, width = self._sides
        scale = height.wiring.node("Div", area, height * width).to("Sqrt")
        rows, columns = (((side * scale).to("Min", longest) / unit).to("Round").to("Max", 1) for side in self._sides)
        return rows * unit, columns * unit


def _as_batch(picture: Wire) -> Wire:
    return picture.cast(np.uint8).to("Unsqueeze", [0])
