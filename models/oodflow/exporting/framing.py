"""What a `View` makes of a picture, and `boxes.over_the_whole` of a heat map, inside a graph."""

import numpy as np

from oodflow.errors import InputError
from oodflow.explain import boxes
from oodflow.exporting import resampling
from oodflow.exporting.wiring import Number, Wire
from oodflow.inputs import view as views
from oodflow.inputs.frames import OVERVIEW_SIDE
from oodflow.inputs.view import CELL, View

_WRONG_SHAPE = "the image must have the shape of those that the detector was fitted on"


class Framing:
    """Sides are in the order of the axes here: height, then width."""

    def __init__(self, view: View, image: Wire) -> None:
        self._view, picture = view, image.to("Squeeze", [0])
        self._size = picture.length(0), picture.length(1)
        self._starts, self._sides = (picture.wiring.constant(0),) * 2, self._size
        picture = self._windowed(self._region(picture) if view.roi else picture)
        if view.visible:
            self._mask = picture.wiring.constant(np.asarray(view.visible)[..., None], np.uint8)
            shown = resampling.nearest(self._mask, *self._sides).cast() / 255
            picture = (picture - views.IGNORED) * shown + views.IGNORED
        self._factor = self._reduction()
        self._reduced = resampling.reduced(picture, self._factor)
        self._overview = self._at(*(self._reduced.length(axis).to("Min", OVERVIEW_SIDE) for axis in (0, 1)))
        if view.resolution:
            self._detail = self._at(*self._with_area(view.detail_area, CELL, views.MOST_STRETCH * view.resolution))

    def stretched(self, height: int, width: int) -> Wire:
        """The overview. This and the detail are uint8, 1 x H x W x 3."""
        return _as_batch(resampling.resized(self._overview, height, width))

    def detail(self, rule: tuple[int, int, int] | None = None) -> Wire:
        """Resized again, if it is given an area, a unit and a longest side."""
        return _as_batch(resampling.resized(self._detail, *self._with_area(*rule)) if rule else self._detail)

    def visible(self, rows: Wire, columns: Wire) -> Wire:
        """1 x rows x columns."""
        if not self._view.visible:
            return rows.wiring.constant(True, bool).to("Expand", rows.wiring.constant(1).with_others(rows, columns))
        shares = resampling.resized(self._mask.cast(), rows, columns, kernel=resampling.BOX)
        return shares.to("Greater", 0).to("Transpose", perm=[2, 0, 1])

    def over_the_whole(self, heat: Wire) -> Wire:
        """Rows x columns, with no value below 0."""
        for axis in (1, 0) if self._view.roi else ():
            heat = heat.to("Transpose")
            own, start, length, whole = heat.length(0), self._starts[axis], self._sides[axis], self._size[axis]
            count = (own * whole / length).to("Ceil").to("Min", own.to("Max", boxes.MOST_CELLS_A_SIDE))
            under = ((count.counted() + 0.5) * whole / count - start) * own // length
            over = (start + (own.counted() + 0.5) * length / own) * count // whole
            takes = under.column().equals(own.counted()).to("Max", count.counted().column().equals(over))
            heat = (takes.column() * heat).to("ReduceMax", [1], keepdims=0)
        return heat

    def _region(self, picture: Wire) -> Wire:
        assert self._view.roi and self._view.size
        usual, spans = self._view.size[::-1], []
        for axis, new in enumerate(self._size):
            start, length = self._view.roi[1 - axis], self._view.roi[3 - axis]
            first = (new * start / usual[axis]).to("Ceil").to("Min", new - 1)
            spans.append((first, (new * (start + length) // usual[axis] - first).to("Max", 1)))
        self._starts, self._sides = zip(*spans, strict=True)
        # ONNX has no way to raise an error but to make a node fail, whose name the runtime then reports.
        one, other = self._size[0] * usual[1], self._size[1] * usual[0]
        wrong = one.to("Max", other) * views.SHAPE_TOLERANCE < (one - other).to("Abs")
        zero = picture.wiring.node("Gather", picture.wiring.constant([0]), wrong.cast(np.int64), name=_WRONG_SHAPE)
        for axis, (first, side) in enumerate(spans):
            picture = picture.take(side.counted() + first + zero, axis)
        return picture

    def _windowed(self, picture: Wire) -> Wire:
        if not (window := self._view.window):
            return picture.cast()
        if window.white is None:
            raise InputError("this detector looks at levels that the 8-bit image of an ONNX export cannot hold")
        return picture.wiring.constant(window.shades()).take(picture, 0)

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
