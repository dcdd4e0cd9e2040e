"""The `dinov2` and `hf:` spaces: a pretrained backbone sees what an image shows, and its patches see small defects."""

import math

import torch
from torch import Tensor

from oodflow.flows.paper.straight_path import FOR_VECTORS
from oodflow.images.decode import Frame
from oodflow.linear import linear
from oodflow.plan import Plan
from oodflow.scoring.signals import LIKELIHOOD, NEIGHBOURS, PATCHES
from oodflow.spaces import reduced
from oodflow.spaces.backbone import DINOV2_SMALL, Backbone
from oodflow.spaces.base import Fitted, Reading, Settings, Space
from oodflow.spaces.hub import Origin
from oodflow.stages import Stages

_NEIGHBOUR_RANK = 5
_STORED_PATCHES = 8000
_WORST_SHARE = 0.01


class PretrainedSpace(Space):
    batch_size = 16
    training_limit = 8000
    paper_hyperparameters = FOR_VECTORS
    heat_signal = PATCHES

    neighbours: Tensor
    patches: Tensor

    def __init__(self, name: str, device: torch.device, stored: Settings | None) -> None:
        super().__init__(name, device)
        self.backbone = Backbone(Origin.of(name, DINOV2_SMALL, stored), device)
        self.settings = self.backbone.origin.settings()
        if stored is not None:
            self.backbone.prepare(stored["precision"])
            self._build(stored)
        self.register_load_state_dict_post_hook(lambda space, _: space._index_patches())

    def feature_shape(self, training: list[Frame]) -> list[int]:
        return list(self.encode(training[:1]).shape[1:])

    def encode(self, frames: list[Frame]) -> Tensor:
        return self.backbone.embed(frames)[0]

    def fit(self, training: list[Frame], validation: list[Frame], plan: Plan, stages: Stages) -> Fitted:
        self.backbone.prepare(plan.precision)
        kept_an_image = math.ceil(_STORED_PATCHES / len(training))

        def embed_and_sample(frames: list[Frame]) -> tuple[Tensor, Tensor]:
            whole, patches = self.backbone.embed(frames)
            return whole, torch.cat([grid[torch.randperm(len(grid))[:kept_an_image]] for grid in patches.flatten(1, 2)])

        def embed_and_compare(frames: list[Frame]) -> tuple[Tensor, Tensor]:
            whole, patches = self.backbone.embed(frames)
            return whole, self._patch_distances(patches)

        seen, patches = self.in_batches(embed_and_sample, training, self.stage(stages, "features"))
        patches = patches[torch.randperm(len(patches))[:_STORED_PATCHES]]
        flow = self._flow_settings([seen.shape[1]], len(seen) // 2, plan)
        sizes = {"neighbours": len(seen), "patches": len(patches)}
        self._build(self.settings | flow | sizes | {"precision": plan.precision})
        self.neighbours.copy_(seen)
        self.patches.copy_(patches)
        self._index_patches()
        unseen, heat = self.in_batches(embed_and_compare, validation, self.stage(stages, "validation"))
        self.density.fit(seen, unseen, self.stage(stages, "flow"))
        # A training image is its own nearest neighbour.
        own = {} if self.paper else {NEIGHBOURS: self._neighbour_distance(seen, _NEIGHBOUR_RANK + 1)}
        return Fitted(own, self._reading(unseen, heat))

    def read(self, frames: list[Frame]) -> Reading:
        whole, patches = self.backbone.embed(frames)
        return self._reading(whole, self._patch_distances(patches))

    def _build(self, settings: Settings) -> None:
        self.settings = settings
        self._build_density()
        self.register_buffer("neighbours", torch.zeros(settings["neighbours"], settings["features"]))
        self.register_buffer("patches", torch.zeros(settings["patches"], settings["features"]))
        self.to(self.device)

    def _index_patches(self) -> None:
        # Centred, since a fixed camera's patches differ by less than a reduced precision can tell.
        self._patch_mean = self.patches.mean(0)
        centred = self.patches - self._patch_mean
        self._closeness = reduced.product(centred, -centred.square().sum(1) / 2, self.backbone.precision)

    def _reading(self, whole: Tensor, heat: Tensor) -> Reading:
        signals, cells = {LIKELIHOOD: self.density.log_density(whole)}, heat.flatten(1)
        if not self.paper:
            signals[NEIGHBOURS] = self._neighbour_distance(whole, _NEIGHBOUR_RANK)
            signals[PATCHES] = cells.topk(math.ceil(_WORST_SHARE * cells.shape[1])).values.mean(1)
        return Reading(whole, signals, heat)

    def _neighbour_distance(self, whole: Tensor, rank: int) -> Tensor:
        """Cosine distance, taken from differences: a fixed camera's are too small for 1 - a.b in float32."""
        distances = []
        for batch in whole.split(256):
            nearest = self.neighbours[linear(batch, self.neighbours).topk(min(2 * rank, len(self.neighbours))).indices]
            distances.append(((nearest - batch[:, None]).square().sum(-1) / 2).kthvalue(rank).values)
        return torch.cat(distances)

    def _patch_distances(self, patches: Tensor) -> Tensor:
        """N x rows x columns x D to each patch's cosine distance from the nearest stored one."""
        nearest = torch.stack([_argmax(self._closeness(grid - self._patch_mean)) for grid in patches])
        return (patches - self.patches[nearest]).square().sum(-1) / 2


def _argmax(values: Tensor) -> Tensor:
    """numpy's is ten times as fast on a CPU."""
    return torch.from_numpy(values.numpy().argmax(-1)) if values.is_cpu else values.argmax(-1)
