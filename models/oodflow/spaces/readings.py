"""Reading frames in several spaces at once."""

from torch import Tensor

from oodflow.devices import exact_arithmetic
from oodflow.images.decode import Frame
from oodflow.scoring.signals import Values, key_of
from oodflow.spaces.base import Reading, Space
from oodflow.stages import Stages


def read_spaces(spaces: list[Space], frames: list[Frame], stages: Stages, stage: str) -> list[Reading]:
    with exact_arithmetic():
        return [space.read_all(frames, space.stage(stages, stage)) for space in spaces]


def keyed(space: Space, values: dict[str, Tensor]) -> Values:
    return {key_of(space.name, kind): column.double().cpu().numpy() for kind, column in values.items()}


def values_of(spaces: list[Space], readings: list[Reading]) -> Values:
    pairs = zip(spaces, readings, strict=True)
    return {key: column for space, reading in pairs for key, column in keyed(space, reading.values).items()}
