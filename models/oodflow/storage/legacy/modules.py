"""The parts of a network that only converted detectors have."""

from torch import Tensor, nn

from oodflow.signals.patch_search import PatchSearch, PatchSearchConfig
from oodflow.storage.legacy import PREFIX
from oodflow.storage.legacy.backbone import FirstBackbone, FirstClassifier
from oodflow.storage.legacy.surprises import SurpriseFusion


class EarlierSearchConfig(PatchSearchConfig):
    squared: bool
    """Format 1 maps the cosine distances themselves, and not their roots."""


class EarlierSearch(PatchSearch):
    Config = EarlierSearchConfig
    config: EarlierSearchConfig

    def level_distances(self, untaught: Tensor, taught: Tensor) -> Tensor:
        return taught

    def _strangeness(self, distances: Tensor, levels: Tensor, visible: Tensor | None) -> Tensor:
        return distances if self.config.squared else super()._strangeness(distances, levels, visible)


MODULES: dict[str, type[nn.Module]] = {
    f"{PREFIX}backbone": FirstBackbone,
    f"{PREFIX}classifier": FirstClassifier,
    f"{PREFIX}patches": EarlierSearch,
    f"{PREFIX}surprises": SurpriseFusion,
}
