"""The flow's log-density of an image's embedding."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from oodflow.encoders.base import Encoder, FitContext
from oodflow.flows.choice import FlowConfig, choose_flow
from oodflow.runtimes.training import Begin, Tensors
from oodflow.signals import kinds
from oodflow.signals.base import Encoded, ImageSignal, Observations, SignalConfig, SignalOutput


class LikelihoodConfig(SignalConfig):
    shape: list[int]
    flow: FlowConfig
    gaussian: bool = False
    """Whether the flow stays at its first step, the best Gaussian. A few hundred images of a pretrained network's
    many features cannot move it further, and a Gaussian can leave each image out in closed form.
    """


class Likelihood(ImageSignal):
    kind = kinds.LIKELIHOOD
    Config = LikelihoodConfig
    config: LikelihoodConfig
    training_limit = 60_000

    def __init__(self, config: LikelihoodConfig) -> None:
        super().__init__(config)
        self.density = config.flow.build(config.shape)

    @classmethod
    def configure(cls, encoders: Mapping[str, Encoder], context: FitContext) -> list[SignalConfig]:
        configs: list[SignalConfig] = []
        for space, encoder in encoders.items():
            images = min(len(context.frames), encoder.training_limit)
            flow = choose_flow(space, encoder.config.width, images, context.config)
            gaussian = context.cross_fitted and not encoder.learns
            configs.append(LikelihoodConfig(spaces=[space], shape=encoder.config.shape, flow=flow, gaussian=gaussian))
        return configs

    @property
    def hides_groups(self) -> bool:
        return self.config.gaussian

    def observe(self, encoded: Encoded) -> Tensors:
        return {"embedding": encoded.features[self.space].embedding}

    def fit(self, training: Observations, validation: Observations, begin: Begin) -> None:
        embeddings = training.tensors["embedding"]
        self.density = self.config.flow.build(self.config.shape).to(embeddings.device)
        if not self.config.gaussian:
            self.density.fit(embeddings, validation.tensors["embedding"], begin("flow"))
            return
        first_fold = training.folds == training.folds[0]
        self.density.whitening.fit(embeddings[~first_fold], embeddings[first_fold], on_both=True)
        self._training = training

    def score(self, observed: Tensors, groups: Tensor | None = None) -> SignalOutput:
        if groups is None or not self.config.gaussian:
            return SignalOutput(self.density.log_density(observed["embedding"]))
        return SignalOutput(self._held_out(observed["embedding"], groups))

    def _held_out(self, embeddings: Tensor, groups: Tensor) -> Tensor:
        whitening = self.density.whitening
        known = self._training
        distances = torch.empty(len(embeddings), dtype=torch.float64, device=embeddings.device)
        for group in groups.unique():
            left_out = known.tensors["embedding"][known.groups == group]
            rows = groups == group
            distances[rows] = whitening.distances_without(embeddings[rows], left_out, len(known))
        return whitening.log_determinant - (distances + embeddings.shape[1] * math.log(2 * math.pi)) / 2
