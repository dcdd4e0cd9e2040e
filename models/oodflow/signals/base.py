"""The interface of a signal: features in, a value for each image and perhaps a map out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from pydantic import BaseModel
from torch import Tensor, nn

from oodflow.encoders.base import Encoder, Features, FitContext, Inputs
from oodflow.inputs.specs import InputSpec
from oodflow.runtimes.training import Begin, Tensors
from oodflow.signals.kinds import SignalKind, key_of


class RunOptions(NamedTuple):
    """How one pass of a network is run. A plain score needs none of them."""

    groups: Tensor | None = None
    """N: for images of the fit, the group that signals with a memory must hide."""
    describe: bool = False
    """Whether signals give the descriptors that lessons learn from."""
    search_rows: int | None = None
    """The most patches to search at once, so that their distances fit in a cache or in memory."""
    marked: Tensor | None = None
    """N x H x W, at any size: for known defects, the part of each frame in which the defect lies."""


@dataclass(frozen=True)
class Encoded:
    """A batch of N frames of one shape, and each space's features of it."""

    inputs: Inputs
    features: Mapping[str, Features]
    options: RunOptions = field(default_factory=RunOptions)


@dataclass(frozen=True)
class SignalOutput:
    value: Tensor
    """N numbers."""
    map: Tensor | None = None
    """N x rows x columns, in the units of the value."""
    descriptors: Mapping[str, Tensor] = field(default_factory=dict)
    """N rows under each full key, such as `dinov2/spot`."""


@dataclass(frozen=True)
class Observations:
    """What a signal has observed of N images of the fit."""

    tensors: Tensors
    groups: Tensor
    """N: images of one group are too alike to vouch for each other."""
    folds: Tensor
    """N: each group lies in one of five folds."""
    products: Tensor
    """N: which of the folder's products each image shows."""
    originals: Tensor
    """N: for a variant, the row of the image that it was made from, and for any other its own."""

    def __len__(self) -> int:
        return len(self.groups)


class SignalConfig(BaseModel):
    spaces: list[str]
    """Those whose features it reads."""


class Signal(nn.Module, ABC):
    """One way to tell how strange an image is.

    A new one takes a file and a line in `signals.registry`. It must work on whole batches, with no loop over images.
    Its buffers take the shapes of the stored ones when it is loaded, so its configuration need not state their sizes.
    """

    kind: ClassVar[SignalKind]
    Config: ClassVar[type[SignalConfig]] = SignalConfig
    training_limit = 8000
    """The most images that it is fitted on."""

    def __init__(self, config: SignalConfig) -> None:
        super().__init__()
        self.config = config
        self.suspects: list[int] = []
        """After `fit`: the training rows that it found too strange to learn from."""

    @classmethod
    @abstractmethod
    def configure(cls, encoders: Mapping[str, Encoder], context: FitContext) -> list[SignalConfig]:
        """A configuration for each use that a new detector with these encoders has for it."""

    @property
    def key(self) -> str:
        return key_of("+".join(self.config.spaces), self.kind)

    @property
    def inputs(self) -> list[InputSpec]:
        """The pixels that it reads itself."""
        return []

    @property
    def hides_groups(self) -> bool:
        """Whether it can score a training image as if that image's group had been left out of the fit."""
        return False

    @abstractmethod
    def observe(self, encoded: Encoded) -> Tensors:
        """What `fit` needs of a batch: N rows under each name, whose shapes do not depend on the frames'."""

    def fit(self, training: Observations, validation: Observations, begin: Begin) -> None:
        """Learn from the start. One that `hides_groups` gets all the images as training, and may get no validation."""

    @abstractmethod
    def forward(self, encoded: Encoded) -> SignalOutput: ...


class ImageSignal(Signal):
    """A signal of one space that needs no more than it observes, so that a fit encodes each image only once."""

    @property
    def space(self) -> str:
        return self.config.spaces[0]

    @abstractmethod
    def score(self, observed: Tensors, groups: Tensor | None = None) -> SignalOutput: ...

    def forward(self, encoded: Encoded) -> SignalOutput:
        return self.score(self.observe(encoded), encoded.options.groups)
