"""A memory bank of normal patches (Roth et al., 2022), and how far a new patch lies from what they can make."""

import math
from typing import NamedTuple

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional

from oodflow.encoders.base import unit
from oodflow.runtimes.linear import BLOCK, frozen, largest
from oodflow.signals.base import Observations
from oodflow.signals.coreset import k_centres
from oodflow.signals.suspects import doubtful

_RIDGE = 0.05
_AXIS_SAMPLE = 10_000
_FIT_SEARCH_ROWS = 2048
_NOWHERE = -6e4
"""The closeness of a hidden patch. Half precision can hold it."""


class BankConfig(BaseModel):
    size: int
    components: int | None
    """The nearest patches are looked for along this many principal axes, or in full."""
    nearest: int
    half_precision: bool = False
    """Whether a GPU looks for the nearest patches in float16. Their distances are always taken in float32."""


class Matches(NamedTuple):
    """For M patches, the cosine distance from the best blend of their nearest stored ones."""

    distances: Tensor
    residuals: Tensor
    """M x depth: each patch less its blend."""
    taught_distances: Tensor
    """The same distances once the patches of fine images count too. They are never larger."""


class MemoryBank(nn.Module):
    """The union of one coreset for each fold of the images.

    No fold has a part in choosing another's patches. So hiding an image's own patches leaves hardly a hole, and the
    image is then as new to the bank as any other, and can serve for calibration.
    """

    patches: Tensor
    groups: Tensor
    """Of the image that each patch came from."""
    taught: Tensor
    taught_owners: Tensor
    """The patches of images that were taught as fine, and the hash of the image that each came from."""
    axes: Tensor

    def __init__(self, config: BankConfig) -> None:
        super().__init__()
        self.config = config
        for name in ("patches", "taught", "axes"):
            self.register_buffer(name, torch.zeros(0, 0))
        for name in ("groups", "taught_owners"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.int64))
        self.register_load_state_dict_post_hook(lambda bank, _: bank._index())

    def fit(self, candidates: Tensor, images: Observations) -> list[int]:
        """From N x K x depth candidates, padded with zeros. Gives the images whose strangest patches it left out."""
        folds = images.folds
        owners, places = candidates.any(2).nonzero(as_tuple=True)
        step = math.ceil(len(owners) / _AXIS_SAMPLE)
        self.axes = _principal_axes(candidates[owners[::step], places[::step]].float(), self.config.components)
        kept = []
        for fold in folds.unique():
            pool = (folds[owners] == fold).nonzero()[:, 0]
            projected = candidates[owners[pool], places[pool]].float() @ self.axes
            kept.append(pool[k_centres(projected, self.config.size // len(folds.unique()))])
        chosen = torch.cat(kept)
        owners = owners[chosen]
        self._hold(candidates[owners, places[chosen]], images.groups[owners])
        distances = self(self.patches.float(), self.groups, _FIT_SEARCH_ROWS).distances
        dropped, suspects = doubtful(distances, owners, images.products, images.originals)
        self._hold(self.patches[~dropped], self.groups[~dropped])
        return suspects

    def forget(self, images: list[int]) -> None:
        """Drop the taught patches of the images with these hashes."""
        kept = ~torch.isin(self.taught_owners, self.taught_owners.new_tensor(images))
        self.taught = self.taught[kept]
        self.taught_owners = self.taught_owners[kept]
        self._index()

    def learn(self, fine: list[tuple[int, Tensor]]) -> None:
        """Add each fine image's patches, under its hash."""
        owners = [self.taught_owners.new_full((len(patches),), image) for image, patches in fine]
        self.taught = torch.cat([self.taught, *(patches.to(self.taught) for _, patches in fine)])
        self.taught_owners = torch.cat([self.taught_owners, *owners])
        self._index()

    def forward(self, queries: Tensor, hidden_groups: Tensor | None = None, rows: int | None = None) -> Matches:
        """M x depth unit vectors, at most `rows` at a time. Each is searched without the patches of its own group."""
        if rows is None:
            return self._search(queries, hidden_groups)
        parts = []
        for start in range(0, len(queries), rows):
            own = slice(start, start + rows)
            parts.append(self._search(queries[own], None if hidden_groups is None else hidden_groups[own]))
        return Matches(*map(torch.cat, zip(*parts, strict=True)))

    def _hold(self, patches: Tensor, groups: Tensor) -> None:
        self.patches = patches
        self.groups = groups
        self.taught = patches[:0].clone()
        self.taught_owners = groups[:0].clone()
        self._index()

    def _index(self) -> None:
        self._stored = torch.cat([self.patches, self.taught]) if len(self.taught) else self.patches
        # Centred and scaled, since a fixed camera's patches differ by less than rounding would tell.
        self.centre = self._stored.float().mean(0)
        self._scale = 1.0
        self._scale = 1 / max(float(self._project(self._stored.float()).square().sum(1).mean().sqrt()), 1e-2)
        self._places = self._project(self._stored.float())
        padding = -len(self._places) % BLOCK
        weight = functional.pad(self._places, (0, 0, 0, padding))
        self._bias = functional.pad(-self._places.square().sum(1) / 2, (0, padding), value=_NOWHERE)
        self._dtype = torch.float16 if self.config.half_precision and weight.is_cuda else torch.float32
        self._closeness = frozen(weight.to(self._dtype), self._bias.to(self._dtype))

    def _project(self, patches: Tensor) -> Tensor:
        centred = patches - self.centre
        return self._scale * (centred @ self.axes if self.config.components else centred)

    def _search(self, queries: Tensor, hidden_groups: Tensor | None) -> Matches:
        places = self._project(queries)
        closeness = self._closeness(places.to(self._dtype))
        normal_count = len(self.patches)
        if hidden_groups is not None:
            closeness[:, :normal_count].masked_fill_(hidden_groups[:, None] == self.groups, _NOWHERE)
        with_taught = None
        if len(self.taught):
            with_taught = self._residuals(queries, places, closeness).square().sum(1) / 2
            closeness[:, normal_count:] = _NOWHERE
        residuals = self._residuals(queries, places, closeness)
        distances = residuals.square().sum(1) / 2
        return Matches(distances, residuals, distances if with_taught is None else with_taught.minimum(distances))

    def _residuals(self, queries: Tensor, places: Tensor, closeness: Tensor) -> Tensor:
        closest, indices = largest(closeness, min(self.config.nearest + 1, len(self._stored)))
        indices = indices.clamp(max=len(self._stored) - 1)
        if self._dtype == torch.float16:
            exact = (self._places[indices] * places[:, None]).sum(2) + self._bias[indices]
            closest, order = exact.masked_fill(closest <= _NOWHERE, _NOWHERE).sort(descending=True)
            indices = indices.gather(1, order)
        # A neighbour fades out as it nears the first one left out, so that rounding cannot make the score jump.
        margins = closest[:, :-1] - closest[:, -1:]
        presence = (margins / margins[:, :1].clamp(min=1e-12)).clamp(min=1e-4)
        nearest = self._stored.index_select(0, indices[:, :-1].flatten())
        offsets = nearest.unflatten(0, (-1, presence.shape[1])).float().sub_(queries[:, None])
        return queries - unit(queries + _blend(offsets, presence))


def _blend(offsets: Tensor, presence: Tensor) -> Tensor:
    """The shortest affine combination of the M x k x depth offsets to each patch's neighbours, by ridge regression."""
    gram = offsets @ offsets.mT
    usual_length = (gram.diagonal(dim1=1, dim2=2) * presence).sum(1) / presence.sum(1)
    ridge = (_RIDGE * usual_length + 1e-12)[:, None] / presence
    weights, _ = torch.linalg.solve_ex(gram + ridge.diag_embed(), torch.ones_like(presence)[..., None])
    return ((weights / weights.sum(1, keepdim=True)).mT.contiguous() @ offsets)[:, 0]


def _principal_axes(patches: Tensor, count: int | None) -> Tensor:
    centred = patches - patches.mean(0)
    return torch.linalg.eigh((centred.T @ centred).double()).eigenvectors[:, -(count or 0) :].float().contiguous()
