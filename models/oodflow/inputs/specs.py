"""The tensors that a scoring network takes, and how each is made from a frame."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oodflow.inputs.frames import Frame, Size, resized, with_area


class InputSpec(ABC):
    """One input of a network. Equal specs are one input, however many encoders and signals ask for it."""

    @abstractmethod
    def size(self, frame: Frame) -> Size:
        """The width and height. Frames for which every input has the same size can share a batch."""

    @abstractmethod
    def array(self, frame: Frame) -> np.ndarray: ...


@dataclass(frozen=True)
class Overview(InputSpec):
    """The frame's overview, stretched to one size: uint8, height x width x 3."""

    height: int
    width: int

    def size(self, frame: Frame) -> Size:
        return self.width, self.height

    def array(self, frame: Frame) -> np.ndarray:
        return resized(frame.overview, self.size(frame))


class AreaRule(NamedTuple):
    """A size that keeps a frame's shape: about so many pixels, in whole units, with no side beyond `longest`."""

    area: float
    unit: int
    longest: float


@dataclass(frozen=True)
class Detail(InputSpec):
    """The frame's detail in its true shape, as it is or resized by a rule: uint8, H x W x 3."""

    rule: AreaRule | None = None

    def size(self, frame: Frame) -> Size:
        if self.rule:
            return with_area(frame.box[2:], *self.rule)
        height, width = frame.in_detail().shape[:2]
        return width, height

    def array(self, frame: Frame) -> np.ndarray:
        return resized(frame.in_detail(), self.size(frame))


@dataclass(frozen=True)
class Mask(InputSpec):
    """Whether each cell of a grid over a picture holds anything that the view's mask shows: bool, rows x columns."""

    picture: InputSpec
    stride: int = 1

    def size(self, frame: Frame) -> Size:
        width, height = self.picture.size(frame)
        return width // self.stride, height // self.stride

    def array(self, frame: Frame) -> np.ndarray:
        columns, rows = self.size(frame)
        return frame.visible_cells(rows, columns)


@dataclass(frozen=True)
class Vector(InputSpec):
    """The embedding that the user gave in place of a picture: float32, width."""

    def size(self, frame: Frame) -> Size:
        return frame.size

    def array(self, frame: Frame) -> np.ndarray:
        return np.asarray(frame.vector)
