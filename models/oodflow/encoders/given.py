"""Embeddings that the user has made already."""

from typing import Self

import torch

from oodflow.encoders.base import Encoder, EncoderConfig, Features, FitContext, Inputs
from oodflow.inputs.specs import InputSpec, Vector


class GivenEncoder(Encoder):
    @classmethod
    def create(cls, space: str, context: FitContext, device: torch.device) -> Self:
        return cls(EncoderConfig(shape=[context.view.usual_size[0]]), device, {})

    @property
    def inputs(self) -> list[InputSpec]:
        return [Vector()]

    @property
    def cpu_batch_size(self) -> int:
        return 256

    def forward(self, inputs: Inputs) -> Features:
        return Features(inputs[Vector()])
