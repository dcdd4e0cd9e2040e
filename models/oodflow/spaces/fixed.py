"""Spaces whose features need no training, and whose only signal is the likelihood."""

from oodflow.images.decode import Frame
from oodflow.plan import Plan
from oodflow.scoring.signals import LIKELIHOOD
from oodflow.spaces.base import Fitted, Reading, Settings, Space
from oodflow.stages import Stages


class FixedSpace(Space):
    training_limit = 8000

    def fit(self, training: list[Frame], validation: list[Frame], plan: Plan, stages: Stages) -> Fitted:
        shape = self.feature_shape(training)
        self._build(self.settings | {"shape": shape} | self._flow_settings(shape, len(training) // 2, plan))
        seen, unseen = (self.encode_all(frames, self.stage(stages, "features")) for frames in (training, validation))
        self.density.fit(seen, unseen, self.stage(stages, "flow"))
        (likelihoods,) = self.in_batches(
            lambda features: (self.density.log_density(features),), unseen, self.stage(stages, "validation")
        )
        return Fitted({}, Reading(unseen, {LIKELIHOOD: likelihoods}))

    def read(self, frames: list[Frame]) -> Reading:
        features = self.encode(frames)
        return Reading(features, {LIKELIHOOD: self.density.log_density(features)})

    def _build(self, settings: Settings) -> None:
        self.settings = settings
        self._build_density()
        self.to(self.device)
